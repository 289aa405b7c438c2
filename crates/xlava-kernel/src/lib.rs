//! The kernel IR between xlava's emitters and SPIR-V. Internal to xlava: its API changes without notice.
//!
//! Emitters write kernels as ordinary Rust, with operators for arithmetic and closures for control flow. Index
//! simplification, bounds safety, vector accesses, type emulation and maths all happen here as nodes are added,
//! so they are written once for every emitter.
//!
//! ```
//! use xlava_kernel::{Kernel, Threads, Type};
//! use xlava_target::Target;
//!
//! let k = Kernel::new(&Target::named("portable").unwrap());
//! let (x, y) = (k.input(0, 4, 1000), k.output(1, 4, 1000));
//! k.launch(16, Threads { count: 64, in_subgroups: false }, |group, thread| {
//!     let i = group * 64 + thread;
//!     let doubled = x.load(&i).bitcast(Type::F32) * 2.0;
//!     y.store(&i, &[doubled.to_bits()]);
//! });
//! assert_eq!(k.finish().unwrap().workgroups, [16, 1, 1]);
//! ```
#![forbid(unsafe_code)]

mod address;
mod arguments;
mod builder;
mod control;
mod element;
mod error;
mod fold;
mod index;
mod indexing;
mod ir;
mod launch;
mod listing;
mod liveness;
pub mod math;
mod matrices;
mod memory;
mod packing;
mod parts;
mod prefetch;
mod quirks;
mod shared;
mod soft_float;
mod spirv;
mod types;
mod value;
mod verify;
mod wide;

pub use builder::Kernel;
pub use control::Bundle;
pub use element::{Array, Element};
pub use error::Error;
pub use index::Index;
pub use ir::Atomic;
pub use launch::Threads;
pub use memory::Buffer;
pub use parts::Assignment;
pub use shared::Shared;
pub use spirv::Shader;
pub use types::{MatrixOrder, MatrixRole, Type};
pub use value::{Operand, Value};
