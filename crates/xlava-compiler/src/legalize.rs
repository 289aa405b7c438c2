//! Rewrites that depend on the target. Afterwards each operation is one that a single kernel can do well.

mod algorithms;
mod arrange;
mod attention;
mod batched_loops;
mod fft;
mod ordering;
mod pack;
mod scan;
mod scatter;
mod sort;
mod split_convolution;
mod split_k;
mod split_reduction;
#[cfg(test)]
mod tests;
mod top_k;
mod windows;

pub(crate) use self::algorithms::run as choose_algorithms;
pub(crate) use self::attention::run as flash_attention;
pub(crate) use self::batched_loops::run as batched_loops;
pub(crate) use self::ordering::{refuse_intrinsics, run as order};
pub(crate) use self::pack::run as pack_operands;
pub(crate) use self::split_reduction::run as split_reductions;
