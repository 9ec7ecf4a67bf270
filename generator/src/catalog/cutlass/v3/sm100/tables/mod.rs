//! The GEMM families of SM100, SM103 and SM107.

mod block_scaled;
mod rubin;
mod unscaled;

use super::row::Row;

pub fn rows() -> impl Iterator<Item = &'static Row> {
    [unscaled::ROWS, block_scaled::ROWS, rubin::ROWS].into_iter().flatten()
}
