//! Branches and loops, written as closures. Every loop has a bound that is known while building.

use crate::builder::BlockKind;
use crate::ir::{BlockId, NodeId, Ordered};
use crate::{Index, Kernel, Type, Value};

/// Something made of values, which a branch can choose and a loop can carry.
pub trait Bundle<'k>: Clone {
    /// Replaces each value, in a fixed order.
    #[must_use]
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self;

    /// The values, in that order.
    fn values(&self) -> Vec<Value<'k>> {
        let mut values = Vec::new();
        let _ = self.map_values(&mut |value| {
            values.push(value);
            value
        });
        values
    }

    /// A bundle of the same form, made of other values.
    #[must_use]
    fn with_values(&self, values: impl IntoIterator<Item = Value<'k>>) -> Self {
        let mut values = values.into_iter();
        self.map_values(&mut |_| values.next().expect("a value for each part of the bundle"))
    }
}

impl<'k> Bundle<'k> for () {
    fn map_values(&self, _: &mut dyn FnMut(Value<'k>) -> Value<'k>) {}
}

impl<'k> Bundle<'k> for Value<'k> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        replace(*self)
    }
}

impl<'k, T: Bundle<'k>> Bundle<'k> for Vec<T> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        self.iter().map(|part| part.map_values(replace)).collect()
    }
}

impl<'k, T: Bundle<'k>, const N: usize> Bundle<'k> for [T; N] {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        self.each_ref().map(|part| part.map_values(replace))
    }
}

impl<'k, A: Bundle<'k>, B: Bundle<'k>> Bundle<'k> for (A, B) {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        (self.0.map_values(replace), self.1.map_values(replace))
    }
}

fn ids(values: &[Value]) -> Vec<NodeId> {
    values.iter().map(|value| value.id).collect()
}

impl Kernel {
    fn define(&self, types: impl IntoIterator<Item = Type>) -> Vec<Value<'_>> {
        types.into_iter().map(|ty| self.push(Ordered::Defined, ty, &[])).collect()
    }

    /// Notes that each of `defined` is opaque if the value that it can take on is.
    fn inherit_opacity(&self, defined: &[Value], sources: &[NodeId]) {
        let function = &mut self.state.borrow_mut().function;
        for (value, &source) in defined.iter().zip(sources) {
            function[value.id].opaque |= function[source].opaque;
        }
    }

    fn note_counter(&self, counter: Value, end: Value) {
        let function = &mut self.state.borrow_mut().function;
        (function[counter.id].uniform, function[counter.id].opaque) = (function[end.id].uniform, true);
    }

    fn yields(&self, block: BlockId) -> Vec<NodeId> {
        self.state.borrow().function[block].yields.clone()
    }

    /// Runs `then` or `otherwise`, and gives what it returns.
    pub fn branch<'k, T: Bundle<'k>>(
        &'k self,
        condition: Value<'k>,
        then: impl FnOnce() -> T,
        otherwise: impl FnOnce() -> T,
    ) -> T {
        if let Some(constant) = condition.constant_bits() {
            return if constant != 0 { then() } else { otherwise() };
        }
        self.either(condition, then, otherwise)
    }

    /// A branch that keeps its blocks even if the condition is a constant.
    pub(crate) fn either<'k, T: Bundle<'k>>(
        &'k self,
        condition: Value<'k>,
        then: impl FnOnce() -> T,
        otherwise: impl FnOnce() -> T,
    ) -> T {
        let mut form = None;
        let (first, types) = self.block(BlockKind::Arm, || form.insert(then()).values());
        let (second, other_types) = self.block(BlockKind::Arm, || otherwise().values());
        assert_eq!(types, other_types, "both arms of a branch yield the same types");
        let results = self.define(types);
        if condition.is_opaque() {
            [first, second].into_iter().for_each(|arm| self.inherit_opacity(&results, &self.yields(arm)));
        }
        self.push(Ordered::Branch { arms: [first, second], results: ids(&results) }, Type::Bool, &[condition]);
        form.expect("the first arm was built").with_values(results)
    }

    /// Runs `body` in a block of its own. None of its loads is moved before the block, or shared with a later one.
    pub fn scope<'k, T: Bundle<'k>>(&'k self, body: impl FnOnce() -> T) -> T {
        let form = std::cell::OnceCell::new();
        let zeros = || form.get().map(|form: &T| form.map_values(&mut |value| self.constant_bits(value.ty, 0)));
        self.either(self.boolean(true), || form.get_or_init(body).clone(), || zeros().expect("the body was built"))
    }

    /// Runs `then` where `condition` holds.
    pub fn when<'k>(&'k self, condition: Value<'k>, then: impl FnOnce()) {
        self.branch(condition, then, || ());
    }

    /// Runs `body` while `test` holds. Testing first leaves a driver only one copy of the state to keep.
    fn tested_loop<'k, T: Bundle<'k>>(
        &'k self,
        trips: u64,
        start: T,
        test: impl FnOnce(&T) -> Value<'k>,
        body: impl FnOnce(T) -> T,
    ) -> T {
        let first = start.values();
        let types = || first.iter().map(|value| value.ty);
        let mut carried = Vec::new();
        let (block, yielded) = self.block(BlockKind::Loop { trips }, || {
            carried = self.define(types());
            self.inherit_opacity(&carried, &ids(&first));
            let state = start.with_values(carried.clone());
            self.push(Ordered::ExitUnless, Type::Bool, &[test(&state)]);
            body(state).values()
        });
        assert!(types().eq(yielded), "a loop carries the same types all the way");
        let results = self.define(types());
        self.inherit_opacity(&results, &self.yields(block));
        self.push(Ordered::Loop { body: block, carried: ids(&carried), results: ids(&results) }, Type::Bool, &first);
        start.with_values(results)
    }

    /// Runs `body` once, and again for as long as it returns true, which the caller knows to be at most `trips`
    /// times in all.
    pub fn repeat_while<'k, T: Bundle<'k>>(
        &'k self,
        trips: u64,
        start: T,
        body: impl FnOnce(T) -> (T, Value<'k>),
    ) -> T {
        self.tested_loop(trips, (start, self.boolean(true)), |(_, again)| *again, |(state, _)| body(state)).0
    }

    /// Runs `body` for each of `0..count`, passing on what it returns.
    pub fn fold<'k, T: Bundle<'k>>(&'k self, count: impl Into<Index>, start: T, body: impl FnOnce(Index, T) -> T) -> T {
        let count = count.into();
        let trips = count.max();
        if trips <= 1 {
            return self.branch(self.below(0, &count), || body(Index::from(0), start.clone()), || start.clone());
        }
        let end = self.index_value(&count);
        let step = |(counter, state): (Value<'k>, T)| {
            self.note_counter(counter, end);
            (counter + 1, body(counter.assume_index(0, trips - 1), state))
        };
        self.tested_loop(trips as u64, (end.like(0), start), |(counter, _)| counter.lt(end), step).1
    }

    /// Runs `body` for each of `items` and its position, in a loop. That takes a selection for each value, where writing
    /// the calls out would take a copy of the body.
    pub fn repeat_over<'k, T: Bundle<'k>>(&'k self, items: &[T], body: impl FnOnce(Index, T)) {
        let item_at = |position: &Index| {
            let later = items.iter().enumerate().skip(1);
            later.fold(items[0].clone(), |earlier, (number, item)| {
                self.same(position, number).select(item.clone(), earlier)
            })
        };
        self.compactly(|| self.repeat(items.len(), |position| body(position.clone(), item_at(&position))));
    }

    /// Runs `body` for each of `0..count`.
    pub fn repeat(&self, count: impl Into<Index>, body: impl FnOnce(Index)) {
        self.fold(count, (), |i, ()| body(i));
    }
}
