//! What people and other tools call the columns. Only a title's letters and digits count.

/// Each column, with its other titles.
#[rustfmt::skip]
pub const SPELLINGS: &[(&str, &str)] = &[
    ("name", "layer layer_name label id module"),
    ("notes", "note comment comments remark remarks description source model network"),
    ("index", "unnamed_0"),
    ("conv_kind", "pass direction"),
    ("n", "batch batch_size minibatch mb bs"),
    ("c", "in_channels input_channels channels_in channels c_in in_c in_ch ic in_chans"),
    ("k", "out_channels output_channels channels_out c_out out_c out_ch oc filters num_filters"),
    ("d", "depth d_in in_d input_d in_depth input_depth"),
    ("h", "height h_in in_h input_h in_height input_height image_height ih"),
    ("w", "width w_in in_w input_w in_width input_width image_width iw length l_in input_length"),
    ("t", "kernel_d kernel_depth filter_d filter_depth kd"),
    ("r", "kernel_h kernel_height filter_h filter_height kh fh"),
    ("s", "kernel_w kernel_width filter_w filter_width kw fw"),
    ("filter_size", "kernel_size kernel kernel_shape ksize"),
    ("z", "d_out out_d output_d out_depth output_depth od"),
    ("p", "h_out out_h output_h out_height output_height oh"),
    ("q", "w_out out_w output_w out_width output_width ow l_out output_length"),
    ("stride", "strides"),
    ("stride_d", "stride_depth stride_z sd"),
    ("stride_h", "stride_height stride_y h_stride sh"),
    ("stride_w", "stride_width stride_x w_stride sw"),
    ("pad", "padding"),
    ("pad_d", "padding_d pad_depth padding_depth pad_z pad_front pd"),
    ("pad_h", "padding_h pad_height padding_height pad_y pad_top ph"),
    ("pad_w", "padding_w pad_width padding_width pad_x pad_left pw"),
    ("pad_end", "padding_end"),
    ("pad_end_d", "padding_end_d pad_back"),
    ("pad_end_h", "padding_end_h pad_bottom"),
    ("pad_end_w", "padding_end_w pad_right"),
    ("padding_mode", "pad_mode"),
    ("dilation", "dilations dilation_rate"),
    ("dilation_d", "dilation_depth dilation_z"),
    ("dilation_h", "dilation_height dilation_y"),
    ("dilation_w", "dilation_width dilation_x"),
    ("groups", "group g"),
    ("dtype", "data_type precision"),
    ("input_type", "input_dtype"),
    ("filter_type", "filter_dtype weight_type weight_dtype"),
    ("output_type", "output_dtype"),
    ("accumulator", "accum"),
    ("layout", "memory_format data_format"),
    ("input_row_pitch", "row_pitch"),
    ("bias", "use_bias has_bias"),
    ("activation", "act"),
];

/// The titles by which the report of CUTLASS's profiler is known. Its many columns about kernels are not read.
pub const PROFILER_TITLES: [&str; 2] = ["Provider", "OperationKind"];

/// Its titles for the tensors, whose cells such as `f16:nhwc` fill two columns.
pub const PROFILER_TENSORS: [(&str, [&str; 2]); 3] = [
    ("Activation", ["input_type", "input_layout"]),
    ("Filter", ["filter_type", "filter_layout"]),
    ("Output", ["output_type", "output_layout"]),
];
