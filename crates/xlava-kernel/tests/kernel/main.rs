//! The kernel IR's own tests: on a device against Rust's arithmetic, and as listings.

mod device;
mod division;
mod emulation;
mod listings;
mod matrices;
mod memory;
