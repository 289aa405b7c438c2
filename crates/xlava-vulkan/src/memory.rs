//! Device memory: which type to use, blocks of it, and the pool that reuses them within a budget.

mod block;
pub(crate) mod budget;
mod heap;
pub(crate) mod placement;
mod pool;

pub(crate) use block::{ALIGNMENT, Block};
pub(crate) use heap::Heap;
pub(crate) use placement::Purpose;
pub use pool::MemoryUsage;
pub(crate) use pool::{Lease, Pool};
