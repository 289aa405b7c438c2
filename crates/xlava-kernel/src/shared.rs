//! Shared memory, and the barriers that order accesses to it.

use crate::ir::{Atomic, Barrier, Ordered};
use crate::{Index, Kernel, Type, Value};

/// An array of vectors in shared memory. Positions count vectors, and are clamped if they are out of range.
#[derive(Clone, Copy)]
pub struct Shared<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) array: u32,
    ty: Type,
    width: usize,
    pub(crate) length: usize,
}

impl Kernel {
    /// A new array of scalars that the workgroup shares.
    pub fn shared(&self, ty: Type, length: usize) -> Shared<'_> {
        self.shared_vectors(ty, 1, length)
    }

    /// A new array of `length` vectors, each of `width` scalars: 1, 2 or 4.
    pub fn shared_vectors(&self, ty: Type, width: usize, length: usize) -> Shared<'_> {
        assert!(matches!(width, 1 | 2 | 4), "a vector has 1, 2 or 4 components");
        let scalar = if ty == Type::Bool { Type::U32 } else { ty };
        // A 64-bit integer may be a vector of words itself, so those types are stored one by one.
        let (stored, count) = if ty.bits() == 64 { (scalar, length * width) } else { (scalar.vector(width), length) };
        let arrays = &mut self.state.borrow_mut().function.shared;
        arrays.push((stored, count as u32));
        Shared { kernel: self, array: arrays.len() as u32 - 1, ty, width, length }
    }

    /// Waits for the whole workgroup, and makes what it stored in shared memory visible.
    pub fn barrier(&self) {
        self.push(Ordered::Barrier(Barrier::Workgroup), Type::Bool, &[]);
    }

    /// Waits for this subgroup, and makes what it stored in shared memory visible to its own lanes.
    pub fn subgroup_barrier(&self) {
        if self.subgroup_size() > 1 {
            self.push(Ordered::Barrier(Barrier::Subgroup), Type::Bool, &[]);
        }
    }
}

impl<'k> Shared<'k> {
    pub(crate) fn stored_type(&self) -> Type {
        self.kernel.state.borrow().function.shared[self.array as usize].0
    }

    /// Where the vector at `position` is stored: in one place, or in one for each component.
    fn places(&self, position: &Index) -> Vec<Value<'k>> {
        let count = self.width / self.stored_type().components().1 as usize;
        let first = position.within(self.length) * count;
        (0..count).map(|place| self.kernel.index_value(&(&first + place))).collect()
    }

    /// The value at `position` in an array of scalars.
    pub fn load(&self, position: &Index) -> Value<'k> {
        assert_eq!(self.width, 1, "an array of vectors is read by whole vectors");
        self.load_vector(position)[0]
    }

    /// Sets the value at `position` in an array of scalars.
    pub fn store(&self, position: &Index, value: Value<'k>) {
        self.store_vector(position, &[value]);
    }

    /// Combines the value at `position` in an array of `U32`s with `word` in one step, and gives what it was.
    pub fn atomic(&self, op: Atomic, position: &Index, word: Value<'k>) -> Value<'k> {
        let (k, place) = (self.kernel, self.places(position)[0]);
        k.branch(
            k.stores(),
            || k.push(Ordered::AtomicShared(self.array, op), Type::U32, &[place, word]),
            || word.like(0),
        )
    }

    /// The components of the vector at `position`.
    pub fn load_vector(&self, position: &Index) -> Vec<Value<'k>> {
        let mut components = Vec::new();
        for place in self.places(position) {
            let loaded = self.kernel.push(Ordered::LoadShared(self.array), self.stored_type(), &[place]);
            components.extend(loaded.components().map(|component| component.cast(self.ty)));
        }
        components
    }

    /// Sets the vector at `position`.
    pub fn store_vector(&self, position: &Index, components: &[Value<'k>]) {
        assert_eq!(components.len(), self.width, "a vector is stored whole");
        let (scalar, width) = self.stored_type().components();
        let places = self.places(position);
        self.kernel.when(self.kernel.stores(), || {
            let components = Vec::from_iter(components.iter().map(|component| component.cast(scalar)));
            for (place, components) in places.into_iter().zip(components.chunks(width as usize)) {
                self.kernel.push(Ordered::StoreShared(self.array), Type::Bool, &[place, Value::vector(components)]);
            }
        });
    }
}
