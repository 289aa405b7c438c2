//! Custom-call targets: the user's own code inside a program.

mod c;

use std::sync::Arc;

pub use c::{CFunction, CFunctionWithStatus};
use xlava_program::Kernel;
use xlava_shape::{ArrayShape, Shape};
use xlava_vulkan::{Buffer, Stream};

/// How a custom call fails. Strings, `anyhow::Error` and any other error convert to it.
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

type Handler = dyn Fn(&Call<'_>) -> Result<(), HandlerError> + Send + Sync;
type Launcher = dyn Fn(&CallSite<'_>) -> Result<Launch, HandlerError> + Send + Sync;

/// What runs when a program reaches a `custom-call` of some target. Clones share it.
#[derive(Clone)]
pub struct CustomCall(pub(crate) Arc<Kind>);

pub(crate) enum Kind {
    Host(Arc<Handler>),
    Kernel { kernel: Kernel, launch: Box<Launcher> },
}

impl CustomCall {
    /// Calls `handler` each time, to put work on the run's stream. It may block, but not on later runs or on the
    /// executor's memory, and it must not use the buffers after it returns or write to operands.
    pub fn closure(handler: impl Fn(&Call<'_>) -> Result<(), HandlerError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Kind::Host(Arc::new(handler))))
    }

    /// Dispatches a kernel, as cheaply as one of the program's own. Its row holds the address of each operand leaf,
    /// then of each result leaf, then the values of its [`Launch`].
    ///
    /// `launch` is called for each call site when a program is loaded. It should refuse shapes that the kernel does
    /// not handle.
    ///
    /// # Trust
    /// A kernel is code: see [`Pipeline::from_trusted_spirv`](xlava_vulkan::Pipeline::from_trusted_spirv).
    pub fn trusted_kernel(
        kernel: Kernel,
        launch: impl Fn(&CallSite<'_>) -> Result<Launch, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Kind::Kernel { kernel, launch: Box::new(launch) }))
    }
}

/// One call of a [`CustomCall::closure`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// Where the work goes. What is on it already produces the operands.
    pub stream: &'a Stream,
    /// The leaves of all operands, in order.
    pub operands: &'a [Leaf],
    /// The leaves of the result, in order. One that is aliased to an operand has that operand's memory.
    pub results: &'a [Leaf],
    /// The bytes of `backend_config`.
    pub opaque: &'a [u8],
    /// The id from the run's options.
    pub run_id: u64,
}

/// An array that a custom call reads or writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leaf {
    /// Its memory, dense and row-major. That of an array above the limit for one allocation is not
    /// [contiguous](Buffer::is_contiguous): it can be copied, and kernels can take slices that lie within a page.
    pub buffer: Buffer,
    /// Its shape. A token's is `pred[0]`.
    pub shape: ArrayShape,
}

/// One use of a [`CustomCall::trusted_kernel`] in a program.
#[derive(Debug)]
#[non_exhaustive]
pub struct CallSite<'a> {
    /// The shape of each operand.
    pub operands: &'a [Shape],
    /// The shape of the result.
    pub result: &'a Shape,
    /// The bytes of `backend_config`.
    pub opaque: &'a [u8],
}

/// How to dispatch a [`CustomCall::trusted_kernel`] at one call site.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) workgroups: [u32; 3],
    pub(crate) values: Vec<u64>,
    pub(crate) work: Option<u64>,
}

impl Launch {
    /// A dispatch of this many workgroups along each axis.
    pub fn new(workgroups: [u32; 3]) -> Self {
        Self { workgroups, values: Vec::new(), work: None }
    }

    /// Adds 64 bits to the kernel's row, such as a length.
    pub fn value(mut self, value: u64) -> Self {
        self.values.push(value);
        self
    }

    /// Roughly how many operations it takes, for keeping submissions short. Unless set, memory traffic is assumed
    /// to dominate.
    pub fn work(self, operations: u64) -> Self {
        Self { work: Some(operations), ..self }
    }
}

impl std::fmt::Debug for CustomCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CustomCall").finish_non_exhaustive()
    }
}
