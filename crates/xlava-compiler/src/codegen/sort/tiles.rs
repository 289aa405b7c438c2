//! Sorting and merging in shared memory. A workgroup reads and writes its tile in memory order, and in between each
//! invocation has a few neighbouring slots.

use xlava_kernel::{Bundle, Element, Index, Shared, Threads, Value};

use super::Sorter;
use super::merge::{Order, Record, Runs, carrier, index};
use crate::schedule::sort::Tile;

/// One invocation's view of a tile.
struct Slots<'a, 'k> {
    sorter: &'a Sorter<'a, 'k>,
    tile: Tile,
    thread: Index,
    /// Gives loaded values their types.
    form: Record<'k>,
    arrays: Vec<Shared<'k>>,
}

/// Runs `body` for each of `tiles` tiles, and then stores the slots at the row and position that `place` gives each.
fn launch<'a, 'k>(
    sorter: &'a Sorter<'a, 'k>,
    tile: Tile,
    tiles: usize,
    place: impl Fn(&Index, Index) -> (Index, Index),
    body: impl FnOnce(&Index, &Slots<'a, 'k>),
) {
    let k = sorter.elemental.k;
    k.launch(tiles, Threads { count: tile.threads, in_subgroups: false }, |number, thread| {
        let arrays = sorter.elemental.root().shape.arrays();
        let form: Record = arrays.map(|array| Element::zero(k, carrier(array.element_type()))).collect();
        let length = tile.padded_size();
        let arrays = form.values().iter().map(|value| k.shared(value.ty(), length)).collect();
        let slots = Slots { sorter, tile, thread, form, arrays };
        body(&number, &slots);
        for slot in slots.in_turns() {
            let (record, (row, position)) = (slots.load(&slot), place(&number, slot));
            sorter.store(&row, &position, &[record]);
        }
    });
}

impl<'k> Slots<'_, 'k> {
    fn load(&self, slot: &Index) -> Record<'k> {
        self.form.with_values(self.arrays.iter().map(|array| array.load(&(slot + slot / Tile::BANKS))))
    }

    fn store(&self, slot: &Index, record: &Record<'k>) {
        self.arrays
            .iter()
            .zip(record.values())
            .for_each(|(array, value)| array.store(&(slot + slot / Tile::BANKS), value));
    }

    /// The slots that this invocation moves to and from memory.
    fn in_turns(&self) -> impl Iterator<Item = Index> {
        (0..self.tile.each).map(|turn| &self.thread + turn * self.tile.threads)
    }

    /// The first of the slots that this invocation computes.
    fn own(&self) -> Index {
        &self.thread * self.tile.each
    }

    fn fill(&self, record: impl Fn(&Index) -> Record<'k>) {
        self.in_turns().for_each(|slot| self.store(&slot, &record(&slot)));
        self.sorter.elemental.k.barrier();
    }

    fn set_own(&self, records: &[Record<'k>]) {
        records.iter().enumerate().for_each(|(at, record)| self.store(&(self.own() + at), record));
        self.sorter.elemental.k.barrier();
    }

    /// Merges runs of slots in place. They are this invocation's share of `span` slots, a power of two.
    fn merge(&self, order: &Order<'_, 'k>, runs: Runs<'k>, span: Value<'k>) {
        let source = |slot| self.load(&index(slot, self.tile.size()));
        let part = order.part(&source, runs, span, self.sorter.position(self.own()) & (span - 1), self.tile.each);
        let records = order.take(&source, &mut order.start(&source, part), self.tile.each);
        self.sorter.elemental.k.barrier();
        self.set_own(&records);
    }
}

/// A tile holds one block or several. Those at the end of a row may be partly empty.
pub(super) fn sort(sorter: &Sorter, tile: Tile) {
    let (k, block, padded) = (sorter.elemental.k, sorter.block, sorter.extent.next_multiple_of(sorter.block));
    let place = |number: &Index, slot: Index| {
        let (row, first) = sorter.stretch(&(number * (tile.size() / block) + &slot / block), block);
        (row, first + slot % block)
    };
    launch(sorter, tile, (sorter.rows * padded).div_ceil(tile.size()), place, |number, slots| {
        slots.fill(|slot| {
            let (row, position) = place(number, slot.clone());
            sorter.load(&row, &position)
        });
        let (own, (_, position)) = (slots.own(), place(number, slots.own()));
        let mut records: Vec<_> = (0..tile.each).map(|at| slots.load(&(&own + at))).collect();
        sorter.order.network(&mut records, |at| k.below(&position + at, sorter.extent));
        slots.set_own(&records);

        let row_end = sorter.position(&own - position + sorter.extent);
        k.repeat_while((block / tile.each).ilog2().into(), sorter.position(2 * tile.each), |span| {
            slots.merge(&sorter.order, Runs::halves(sorter.position(&own) & -span, span, row_end), span);
            (span << 1, span.lt(block))
        });
    });
}

/// A tile holds what some neighbouring results of a long merge come from.
pub(super) fn merge(sorter: &Sorter, tile: Tile) {
    let place = |number: &Index, slot: Index| {
        let (row, first) = sorter.stretch(number, tile.size());
        (row, first + slot)
    };
    launch(sorter, tile, sorter.rows * sorter.extent.div_ceil(tile.size()), place, |number, slots| {
        let (row, first) = sorter.stretch(number, tile.size());
        let (source, size) = (sorter.source(&row), sorter.position(tile.size()));
        let [runs, _] = sorter.order.cut(&source, sorter.part(&row, &first, tile.size()), size);
        let [left, right] = runs.lengths();
        slots.fill(|slot| {
            let slot = sorter.position(slot);
            source(slot.lt(left).select(runs.left[0], runs.right[0] - left) + slot)
        });
        slots.merge(&sorter.order, Runs { left: [left.like(0), left], right: [left, left + right] }, size);
    });
}
