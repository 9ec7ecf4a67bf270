//! The built-in native kernels: layers times precisions times layouts.

use tilegen_manifest::{
    DataType::{self, Bf16, F16, F32, S8, Tf32, U8},
    Problem,
    TensorLayout::{self, ChannelsFirst, ChannelsLast},
};

/// The element types of a convolution's three tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Precision {
    pub input: DataType,
    pub filter: DataType,
    pub output: DataType,
}

const fn uniform(element: DataType) -> Precision {
    Precision { input: element, filter: element, output: element }
}

/// The first is the default set's.
pub const PRECISIONS: &[Precision] = &[
    uniform(F16),
    uniform(Bf16),
    uniform(Tf32),
    uniform(F32),
    uniform(S8),
    Precision { input: U8, ..uniform(S8) },
    Precision { input: U8, ..uniform(F16) },
    Precision { input: U8, ..uniform(Bf16) },
    // For wgrad.
    Precision { filter: F32, ..uniform(F16) },
    Precision { filter: F32, ..uniform(Bf16) },
];

/// Of the input and the output alike. The first is the default set's.
pub const LAYOUTS: &[TensorLayout] = &[ChannelsLast, ChannelsFirst];

/// A square layer on a square image. The size only hints at the strip width; any size runs.
const fn image(c: u32, k: u32, filter: u32, stride: u32, pad: u32, size: u32) -> Problem {
    Problem {
        stride: [1, stride, stride],
        pad_begin: [0, pad, pad],
        pad_end: [0, pad, pad],
        ..Problem::new(1, [1, size, size], c, k, [1, filter, filter])
    }
}

/// An `image` layer with a filter size, stride and padding in depth.
const fn deep(filter: u32, stride: u32, pad: u32, mut layer: Problem) -> Problem {
    layer.input_size[0] = 16;
    layer.filter_size[0] = filter;
    layer.stride[0] = stride;
    layer.pad_begin[0] = pad;
    layer.pad_end[0] = pad;
    layer
}

const fn signal(c: u32, k: u32, filter: u32, stride: u32) -> Problem {
    Problem { stride: [1, 1, stride], ..Problem::new(1, [1, 1, 16_000], c, k, [1, 1, filter]) }
}

pub const FIRST_LAYERS: &[Problem] = &[
    //    c  k   filter, stride, pad, size
    image(3, 64, 7, 2, 3, 224),                   // ResNet, DenseNet
    image(3, 64, 3, 1, 1, 224),                   // VGG, U-Net
    image(3, 32, 3, 2, 1, 224),                   // MobileNet, EfficientNet, YOLOv8
    image(3, 16, 3, 2, 1, 224),                   // MobileNetV3
    image(3, 64, 3, 2, 1, 224),                   // HRNet
    image(3, 32, 3, 2, 0, 299),                   // Inception, Xception
    image(3, 32, 3, 1, 1, 416),                   // Darknet
    image(3, 32, 6, 2, 2, 640),                   // YOLOv5
    image(3, 96, 4, 4, 0, 224),                   // ConvNeXt, Swin
    image(3, 64, 7, 4, 3, 512),                   // SegFormer
    image(3, 64, 11, 4, 2, 224),                  // AlexNet
    image(3, 768, 16, 16, 0, 224),                // ViT
    image(3, 1024, 14, 14, 0, 224),               // CLIP, DINOv2
    image(3, 768, 32, 32, 0, 224),                // CLIP
    image(3, 128, 3, 1, 1, 512),                  // image autoencoders
    image(3, 64, 4, 2, 1, 256),                   // GAN discriminators
    image(4, 320, 3, 1, 1, 64),                   // latent diffusion
    image(4, 32, 8, 4, 0, 84),                    // DQN
    image(8, 64, 3, 1, 1, 256),                   // multispectral imagery
    image(1, 64, 3, 1, 1, 512),                   // greyscale U-Net
    image(1, 64, 7, 2, 3, 224),                   // ResNet on spectrograms
    image(1, 64, 9, 1, 4, 512),                   // SRCNN
    deep(3, 1, 1, image(3, 64, 7, 2, 3, 112)),    // R3D
    deep(2, 2, 0, image(3, 768, 16, 16, 0, 224)), // VideoMAE
    deep(3, 1, 1, image(4, 32, 3, 1, 1, 128)),    // 3D U-Net
    deep(3, 1, 1, image(1, 32, 3, 1, 1, 128)),    // 3D U-Net on CT
    signal(1, 512, 10, 5),                        // wav2vec 2.0
    signal(1, 32, 7, 1),                          // EnCodec
];

pub const GROUPED_PRECISIONS: &[Precision] = &[uniform(F16), uniform(Bf16), uniform(Tf32), uniform(F32), uniform(S8)];

/// A layer of a model's usual size, with so many channels in each group, whose padding keeps the image's size.
const fn grouped(group: u32, filter: u32, stride: u32) -> Problem {
    Problem { n: 64, groups: 256 / group, ..image(256, 256, filter, stride, filter / 2, 2) }
}

const fn sequence(filter: u32, pad_begin: u32, pad_end: u32) -> Problem {
    Problem {
        n: 16,
        groups: 512,
        pad_begin: [0, 0, pad_begin],
        pad_end: [0, 0, pad_end],
        ..signal(512, 512, filter, 1)
    }
}

/// The layer on an input that gives it so wide an output. An image stays square.
pub fn with_width(layer: &Problem, width: u32) -> Problem {
    let size = width * layer.stride[2];
    Problem { input_size: [layer.input_size[0], if layer.input_size[1] > 1 { size } else { 1 }, size], ..*layer }
}

/// Each takes any number of groups. Channels last has a kernel for the first width, and channels first one for each.
pub const GROUPED_LAYERS: &[(Problem, &[u32])] = &[
    //       group, filter, stride
    (grouped(1, 3, 1), &[56, 14]),            // MobileNet, EfficientNet, Xception
    (grouped(1, 3, 2), &[28, 7]),             // their downsampling layers
    (grouped(1, 5, 1), &[28, 14]),            // EfficientNet, MobileNetV3
    (grouped(1, 5, 2), &[28, 7]),             // their downsampling layers
    (grouped(1, 7, 1), &[56, 14]),            // ConvNeXt
    (deep(3, 1, 1, grouped(1, 3, 1)), &[28]), // X3D, MedNeXt
    (sequence(4, 3, 0), &[2048]),             // Mamba
    (sequence(31, 15, 15), &[512]),           // Conformer
    (grouped(4, 3, 1), &[56]),                // ResNeXt
    (grouped(8, 3, 1), &[28]),                // ResNeXt, RegNet
    (grouped(16, 3, 1), &[14]),               // ResNeXt, RegNet
    (grouped(32, 3, 1), &[7]),                // ResNeXt
];
