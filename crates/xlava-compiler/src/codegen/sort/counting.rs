//! A counting sort, in which one invocation takes a whole row of small integers.

use xlava_kernel::{Element, Index};

use crate::codegen::elemental::Elemental;
use crate::codegen::walk::{distribute, repeat_unrolled};
use crate::schedule::{Distribution, SERIAL_UNROLL};

/// The keys are below `limit`.
pub(super) fn emit(elemental: &Elemental, limit: usize, distribution: Distribution) {
    let (k, root, length) = (elemental.k, elemental.root(), elemental.dims()[1]);
    let &[sorted, order, counters] = &elemental.outputs()[..] else { unreachable!("a counting sort has 3 results") };
    let ty = root.shape.arrays().last().expect("there are counters").element_type();
    let [zero, one] = [0, 1].map(|bits| Element::constant(k, ty, bits));
    distribute(k, distribution, |row| {
        // Gives a record's key, and that key's counter before it is raised.
        let count = |record: &Index| {
            let key = elemental.get(root.operands[0], &[row.clone(), record.clone()]);
            let counter = &row * limit + key.value().to_index(0, limit as i64 - 1);
            let before = counters.load(&counter);
            counters.store(&counter, &[before + one]);
            (key, before)
        };
        k.repeat(limit, |key| counters.store(&(&row * limit + key), &[zero]));
        repeat_unrolled(k, length, SERIAL_UNROLL, |record| _ = count(&record));
        // Each counter becomes the place of the first record with its key.
        k.fold(limit, zero, |key, earlier| {
            let counter = &row * limit + key;
            let own = counters.load(&counter);
            counters.store(&counter, &[earlier]);
            earlier + own
        });
        repeat_unrolled(k, length, SERIAL_UNROLL, |record| {
            let (key, place) = count(&record);
            let place = &row * length + place.value().to_index(0, length as i64 - 1);
            sorted.store(&place, &[key]);
            order.store(&place, &[Element::from_index(k, &record, ty)]);
        });
    });
}
