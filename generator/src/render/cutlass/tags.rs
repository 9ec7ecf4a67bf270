//! How CUTLASS spells the manifest's words in C++.

use tilegen_manifest::{
    DataType, Layout,
    cutlass::{MathOperation, OpcodeClass},
};

pub const fn element(element: DataType) -> &'static str {
    match element {
        DataType::F16 => "cutlass::half_t",
        DataType::Bf16 => "cutlass::bfloat16_t",
        DataType::Tf32 => "cutlass::tfloat32_t",
        DataType::F32 => "float",
        DataType::F64 => "double",
        DataType::S8 => "int8_t",
        DataType::U8 => "uint8_t",
        DataType::S32 => "int32_t",
        DataType::S4 => "cutlass::int4b_t",
        DataType::U4 => "cutlass::uint4b_t",
        DataType::E4m3 => "cutlass::float_e4m3_t",
        DataType::E5m2 => "cutlass::float_e5m2_t",
        DataType::Cf32 => "cutlass::complex<float>",
        DataType::Cf64 => "cutlass::complex<double>",
        DataType::B1 => "cutlass::uint1b_t",
        DataType::S2 => "cutlass::int2b_t",
        DataType::U2 => "cutlass::uint2b_t",
        DataType::E3m2 => "cutlass::float_e3m2_t",
        DataType::E2m3 => "cutlass::float_e2m3_t",
        DataType::E2m1 => "cutlass::float_e2m1_t",
        DataType::F8 => "cutlass::type_erased_dynamic_float8_t",
        DataType::F6 => "cutlass::type_erased_dynamic_float6_t",
        DataType::F4 => "cutlass::type_erased_dynamic_float4_t",
        DataType::Ue8m0 => "cutlass::float_ue8m0_t",
        DataType::Ue4m3 => "cutlass::float_ue4m3_t",
        DataType::Ue5m3 => "cutlass::float_ue5m3_t",
        DataType::Cbf16 => "cutlass::complex<cutlass::bfloat16_t>",
        DataType::Void => "void",
    }
}

pub const fn layout(layout: Layout) -> &'static str {
    match layout {
        Layout::Nhwc => "cutlass::layout::TensorNHWC",
        Layout::Ndhwc => "cutlass::layout::TensorNDHWC",
        Layout::Nchw => "cutlass::layout::TensorNCHW",
        Layout::Ncdhw => "cutlass::layout::TensorNCDHW",
        Layout::Nc32hw32 => "cutlass::layout::TensorNCxHWx<32>",
        Layout::Nc64hw64 => "cutlass::layout::TensorNCxHWx<64>",
        Layout::C32rsk32 => "cutlass::layout::TensorCxRSKx<32>",
        Layout::C64rsk64 => "cutlass::layout::TensorCxRSKx<64>",
        Layout::Kcsr => "cutlass::layout::TensorKCSR",
        Layout::Kcsrt => "cutlass::layout::TensorKCSRT",
        Layout::ColumnMajor => "cutlass::layout::ColumnMajor",
        Layout::RowMajor => "cutlass::layout::RowMajor",
        Layout::ColumnMajorInterleaved32 => "cutlass::layout::ColumnMajorInterleaved<32>",
        Layout::ColumnMajorInterleaved64 => "cutlass::layout::ColumnMajorInterleaved<64>",
        Layout::RowMajorInterleaved32 => "cutlass::layout::RowMajorInterleaved<32>",
        Layout::RowMajorInterleaved64 => "cutlass::layout::RowMajorInterleaved<64>",
    }
}

pub const fn opcode_class(class: OpcodeClass) -> &'static str {
    match class {
        OpcodeClass::Simt => "cutlass::arch::OpClassSimt",
        OpcodeClass::TensorOp => "cutlass::arch::OpClassTensorOp",
        OpcodeClass::SparseTensorOp => "cutlass::arch::OpClassSparseTensorOp",
        OpcodeClass::BlockScaledSparseTensorOp => "cutlass::arch::OpClassBlockScaledSparseTensorOp",
        OpcodeClass::BlockScaledTensorOp => "cutlass::arch::OpClassBlockScaledTensorOp",
    }
}

pub const fn math_operation(operation: MathOperation) -> &'static str {
    match operation {
        MathOperation::MultiplyAdd => "cutlass::arch::OpMultiplyAdd",
        MathOperation::Saturate => "cutlass::arch::OpMultiplyAddSaturate",
        MathOperation::MixedInputUpcast => "cutlass::arch::OpMultiplyAddMixedInputUpcast",
        MathOperation::FastAccum => "cutlass::arch::OpMultiplyAddFastAccum",
        MathOperation::FastBf16 => "cutlass::arch::OpMultiplyAddFastBF16",
        MathOperation::FastF16 => "cutlass::arch::OpMultiplyAddFastF16",
        MathOperation::FastF32 => "cutlass::arch::OpMultiplyAddFastF32",
        MathOperation::Complex => "cutlass::arch::OpMultiplyAddComplex",
        MathOperation::ComplexFastF32 => "cutlass::arch::OpMultiplyAddComplexFastF32",
        MathOperation::ComplexGaussian => "cutlass::arch::OpMultiplyAddGaussianComplex",
        MathOperation::XorPopc => "cutlass::arch::OpXorPopc",
        MathOperation::AndPopc => "cutlass::arch::OpAndPopc",
    }
}
