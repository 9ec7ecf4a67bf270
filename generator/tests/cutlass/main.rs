//! The `cutlass` backend, against CUTLASS's generator.py and headers.

mod compiles;
mod explain;
mod families;
mod oracle;
mod parity;
mod releases;
mod units;
mod v3;
mod v3_compiles;
