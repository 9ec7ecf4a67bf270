//! The instances that CUTLASS's generator.py enumerates, under the same names.

pub mod releases;
mod targets;
mod units;
mod v2;
mod v3;

pub use targets::Support;
pub use units::{Sharing, share_units};
pub use v2::{UserFamily, read_families};

use super::{Scope, Sink};

/// Offers every CUTLASS instance in `scope`. Their `source` and `symbol` are left empty.
pub fn enumerate(scope: &Scope, sink: &mut dyn Sink) {
    v2::enumerate(scope, sink);
    v3::enumerate(scope, sink);
}
