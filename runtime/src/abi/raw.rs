//! The C ABI. Do not edit: `UPDATE_BINDINGS=1 cargo test --workspace --test bindings` derives it.

pub const ABI_VERSION: i32 = 1;
pub const SELECT: i32 = -1;
pub const CURRENT_GPU: i32 = 0;
pub const CONV_KINDS: &[&str] = &["fprop", "dgrad", "wgrad"];
pub const TYPES: &[&str] = &["no_type", "f16", "bf16", "tf32", "f32", "f64", "s8", "u8", "s32", "s4", "u4", "e4m3", "e5m2", "cf32"];
pub const LAYOUTS: &[&str] = &["channels_last", "channels_first", "interleaved32", "interleaved64"];
pub const ACTIVATIONS: &[&str] = &["none", "relu", "relu6", "leaky_relu", "silu", "gelu", "hard_swish"];
pub const STATUSES: &[&str] = &["success", "invalid_argument", "invalid_problem", "refused", "short_workspace", "wrong_gpu", "no_gpu", "cuda_error"];
pub const BACKENDS: &[&str] = &["native", "cutlass", "reference"];

/// `tilegen_tensor`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawTensor {
    pub element: i32,
    pub layout: i32,
    pub row_pitch: i64,
}

/// `tilegen_problem`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawProblem {
    pub conv_kind: i32,
    pub n: i32,
    pub c: i32,
    pub k: i32,
    pub groups: i32,
    pub input_size: [i32; 3],
    pub filter_size: [i32; 3],
    pub stride: [i32; 3],
    pub dilation: [i32; 3],
    pub pad_begin: [i32; 3],
    pub pad_end: [i32; 3],
    pub accumulator: i32,
    pub input: RawTensor,
    pub filter: RawTensor,
    pub output: RawTensor,
    pub bias: i32,
    pub scale: i32,
    pub activation: i32,
}

/// `tilegen_arguments`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawArguments {
    pub a: *const std::ffi::c_void,
    pub b: *const std::ffi::c_void,
    pub result: *mut std::ffi::c_void,
    pub bias: *mut std::ffi::c_void,
    pub scale: *const std::ffi::c_void,
    pub input_scale: *const f32,
    pub input_offset: *const f32,
    pub workspace: *mut std::ffi::c_void,
    pub workspace_bytes: u64,
    pub alpha: f32,
    pub beta: f32,
    pub negative_slope: f32,
    pub pass: i32,
}

/// `tilegen_description`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawDescription {
    pub name: *const std::ffi::c_char,
    pub backend: i32,
    pub conv_kind: i32,
}

/// `tilegen_function_table`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawFunctionTable {
    pub abi_version: i32,
    pub count: unsafe extern "C" fn() -> i32,
    pub describe: unsafe extern "C" fn(i32) -> *const RawDescription,
    pub takes: unsafe extern "C" fn(i32, *const RawProblem, *const RawArguments, i32) -> i32,
    pub select: unsafe extern "C" fn(*const RawProblem, *const RawArguments, i32, *mut i32) -> i32,
    pub workspace_size: unsafe extern "C" fn(i32, *const RawProblem, *mut u64) -> i32,
    pub run: unsafe extern "C" fn(i32, *const RawProblem, *const RawArguments, *mut std::ffi::c_void) -> i32,
    pub reason: unsafe extern "C" fn() -> *const std::ffi::c_char,
    pub select_next: unsafe extern "C" fn(*const RawProblem, *const RawArguments, i32, *mut i32) -> i32,
}
