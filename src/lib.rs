//! All of `tilegen-runtime`, with a reference convolution and the means to check and time kernels against it.

pub mod case;
pub mod gpu;
pub mod reference;
pub mod tune;
pub mod verify;

pub use tilegen_runtime::*;

/// The kernels that the feature `builtin` compiled into this crate.
#[cfg(feature = "builtin")]
pub fn builtin() -> Registry {
    linked!("tilegen_builtin")
}
