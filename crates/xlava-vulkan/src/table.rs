//! Address tables, through which recorded kernels find their buffers.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::memory::{Block, Purpose};
use crate::{Buffer, Device, Error, Result};

/// What a [`Table`] holds at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry {
    /// An address inside one of the buffers that the table is bound to, which must be contiguous.
    Address {
        /// The buffer's position among them.
        buffer: usize,
        /// Bytes from its start.
        offset: u64,
    },
    /// A number, such as a size.
    Value(u64),
    /// The number at this position among the variables that the table is bound to.
    Variable(usize),
    /// The address of a range of any of the buffers, which must lie within one page if the buffer is paged.
    Range {
        /// The buffer's position among them.
        buffer: usize,
        /// Bytes from its start.
        offset: u64,
        /// The bytes that kernels reach from there.
        size: u64,
    },
    /// The address of the table's own entry at this position, such as the first of a list of pages.
    Position(usize),
}

/// The arguments of many dispatches, 64 bits each, in memory that kernels read.
///
/// [`Segment`](crate::Segment)s are recorded against a table, so binding it to other buffers redirects them.
pub struct Table {
    pub(crate) block: Arc<Block>,
    pub(crate) entries: Arc<[Entry]>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    binding: Weak<Bound>,
    /// The [`placement`] of the buffers that the table was last written for, and the variables.
    written: Option<(Vec<u64>, Vec<u64>)>,
}

/// A table together with the buffers that it points into. While it or any work that uses it lives, so do the
/// buffers, and the table cannot change.
#[derive(Clone)]
pub struct Binding(pub(crate) Arc<Bound>);

pub(crate) struct Bound {
    pub(crate) table: Arc<Block>,
    buffers: Vec<Buffer>,
}

impl Binding {
    /// The buffers, in the order given.
    pub fn buffers(&self) -> &[Buffer] {
        &self.0.buffers
    }
}

impl Table {
    /// A table of these entries, not yet bound.
    pub fn new(device: &Device, entries: impl Into<Arc<[Entry]>>) -> Result<Self> {
        let entries = entries.into();
        let block = Arc::new(device.heap().allocate(8 * entries.len() as u64, Purpose::Table)?);
        Ok(Self { block, entries, state: Mutex::default() })
    }

    /// Whether the last binding is still in use. Work lets go of it when it is waited for.
    pub fn is_bound(&self) -> bool {
        self.state.lock().binding.strong_count() > 0
    }

    /// Points the table into `buffers`, and sets its variables. It must not be bound already.
    pub fn bind(&self, buffers: Vec<Buffer>, variables: &[u64]) -> Result<Binding> {
        let mut state = self.state.lock();
        if state.binding.strong_count() > 0 {
            return Err(Error::InvalidArgument("the address table is still in use".into()));
        }
        buffers.iter().try_for_each(|buffer| self.block.heap.context.owns("buffer", buffer.context()))?;
        let placement = placement(&buffers);
        if !state.written.as_ref().is_some_and(|old| old.0 == placement && old.1 == variables) {
            let words = self.entries.iter().map(|&entry| self.resolve(entry, &buffers, variables));
            let words = words.collect::<Result<Vec<_>>>()?;
            state.written = None;
            self.block.write(0, bytemuck::cast_slice(&words))?;
            state.written = Some((placement, variables.to_vec()));
        }
        let bound = Arc::new(Bound { table: self.block.clone(), buffers });
        state.binding = Arc::downgrade(&bound);
        Ok(Binding(bound))
    }

    fn resolve(&self, entry: Entry, buffers: &[Buffer], variables: &[u64]) -> Result<u64> {
        let word = match entry {
            Entry::Address { buffer, offset } => match buffers.get(buffer) {
                Some(buffer) if !buffer.is_contiguous() => return Err(not_in_one_piece(buffer)),
                buffer => buffer.and_then(|buffer| buffer.address_of(offset, 0)),
            },
            Entry::Range { buffer, offset, size } => buffers.get(buffer).and_then(|it| it.address_of(offset, size)),
            Entry::Value(value) => Some(value),
            Entry::Variable(index) => variables.get(index).copied(),
            Entry::Position(at) => (at < self.entries.len()).then(|| self.block.address + 8 * at as u64),
        };
        word.ok_or_else(|| Error::InvalidArgument(format!("the table's {entry:?} is outside what it is bound to")))
    }
}

fn not_in_one_piece(buffer: &Buffer) -> Error {
    let (size, limit) = (buffer.size(), buffer.context().target.limits.allocation_bytes);
    Error::InvalidArgument(format!(
        "a kernel cannot take a paged buffer of {size} bytes: one allocation of this device has at most {limit}"
    ))
}

/// All that a table's addresses depend on: the size of each buffer, and the address and size of each of its pieces.
fn placement(buffers: &[Buffer]) -> Vec<u64> {
    let mut words = Vec::with_capacity(3 * buffers.len());
    for buffer in buffers {
        words.push(buffer.size());
        words.extend(buffer.extents().flat_map(|(_, extent)| [extent.address(), extent.size]));
    }
    words
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table").field("entries", &self.entries).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Binding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Binding").field("buffers", &self.0.buffers).finish_non_exhaustive()
    }
}
