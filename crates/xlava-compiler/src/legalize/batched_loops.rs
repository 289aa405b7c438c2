//! Runs the loop that `vmap` makes of a `while` lane by lane, in one kernel.
//!
//! Such a loop goes on while any member of the batch passes its test, and a `select` keeps the state of those that do
//! not. If no member reads another's state, each can run to its own end in registers. The kernel stops after a bounded
//! number of trips, for the watchdog's sake, so a loop around it remains.

mod scalarize;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;
use xlava_hlo::{BinaryOp, Builder, Computation, ComputationId, InstructionId, Module, Op, Value};
use xlava_shape::{ElementType, Shape};
use xlava_target::Target;

use self::scalarize::{Coordinate, Input, Scalarizer};
use crate::Error;
use crate::analysis::{Intrinsic, IntrinsicKind, cost, count, dims, operator, pick};
use crate::passes::element_index;
use crate::schedule::iterate::trips_per_dispatch;

/// The most scalars in a member's state. More would not stay in registers.
const MOST_CARRIED: usize = 64;
/// A longer trip would take the driver too long to compile.
const MOST_OPERATIONS: usize = 2000;

/// One member's trip, as a function of scalars.
struct Trip {
    batch: Vec<usize>,
    /// Takes the `inputs`. Gives the next value of each that is carried, and then whether the member passed its test.
    function: Computation,
    /// Those that are carried come first, in the order of the loop's state.
    inputs: Vec<Input>,
    carried: usize,
}

/// The most loop iterations within one call of a scalar function, unless no kernel can compute it.
pub(crate) type InnerIterations = fn(&Module, ComputationId, &Target) -> Option<u64>;

pub(crate) fn run(module: &mut Module, target: &Target, inner_iterations: InnerIterations) -> Result<(), Error> {
    module.set_entry(module.entry_id());
    let has_side_effect = module.side_effects();
    for id in module.post_order() {
        let mut by_body = FxHashMap::default();
        for op in Vec::from_iter(module[id].instructions().iter().map(|it| &it.op).filter(is_loop).cloned()) {
            let Op::While { condition, body, .. } = op else { continue };
            let Some(trip) = Trip::of(module, &module[condition], &module[body]) else { continue };
            let operations = trip.operations(module, target);
            if has_side_effect(&op) || operations > MOST_OPERATIONS {
                continue;
            }
            let function = module.add(trip.function.clone());
            let Some(iterations) = inner_iterations(module, function, target) else { continue };
            let length = trips_per_dispatch(target, operations + iterations as usize);
            if length > 1 {
                by_body.insert(body, (trip, Intrinsic { kind: IntrinsicKind::Iterate, length, function }));
            }
        }
        if !by_body.is_empty() {
            rewrite(module, id, &by_body)?;
        }
    }
    module.remove_dead_computations();
    Ok(())
}

fn is_loop(op: &&Op) -> bool {
    matches!(op, Op::While { .. })
}

fn rewrite(
    module: &mut Module,
    id: ComputationId,
    by_body: &FxHashMap<ComputationId, (Trip, Intrinsic)>,
) -> Result<(), Error> {
    Ok(module.rewrite(id, |b, it, operands| {
        let Op::While { body, .. } = it.op else { return None };
        let (trip, iterate) = by_body.get(&body)?;
        Some(trip.repeat(b, *iterate, &operands[0].elements()))
    })?)
}

/// The members' tests, if `condition` asks whether any of them passes.
fn tests_of(module: &Module, condition: &Computation) -> Option<InstructionId> {
    let root = &condition[condition.root()];
    let (Op::Reduce { reducer, .. }, &[tests, init]) = (&root.op, &root.operands[..]) else { return None };
    let starts_false = matches!(&condition[init].op, Op::Constant(literal) if literal.bits(0) == 0);
    let is_any = starts_false && operator(&module[*reducer]) == Some(BinaryOp::Or);
    (is_any && count(dims(&condition[tests].shape)) > 0).then_some(tests)
}

impl Trip {
    fn of(module: &Module, condition: &Computation, body: &Computation) -> Option<Trip> {
        let tests = tests_of(module, condition)?;
        let batch = dims(&condition[tests].shape).to_vec();
        let mut scalarizer = Scalarizer::new(module, &batch);
        let root = &body[body.root()];
        if root.op != Op::Tuple {
            return None;
        }

        let (mut current, mut wanted, mut varying) = (Vec::new(), Vec::new(), Vec::new());
        for (element, &next) in root.operands.iter().enumerate() {
            if element_index(body, next) == Some(element) {
                continue;
            }
            let shape = body[next].shape.as_array()?;
            let own_dims = shape.dims().strip_prefix(&batch[..])?;
            if current.len() + count(own_dims) > MOST_CARRIED {
                return None;
            }
            for at in scalarizer.own_points(own_dims) {
                current.push(scalarizer.input(element, shape.element_type(), &at)?);
                wanted.push((next, at));
            }
            varying.push(element);
        }

        let passes = scalarizer.scalars(condition, &[(tests, scalarizer.own_points(&[]).remove(0))])?[0];
        let mut results = scalarizer.scalars(body, &wanted)?;
        let rests_once_done = results.iter().zip(&current).all(|(&next, &now)| scalarizer.keeps(next, passes, now));
        results.push(passes);
        let (function, inputs) = scalarizer.finish(&results);

        let carried = current.len();
        let reads_another_member = inputs[carried..].iter().any(|input| varying.contains(&input.element));
        (carried > 0 && rests_once_done && !reads_another_member).then_some(Trip { batch, function, inputs, carried })
    }

    fn operations(&self, module: &Module, target: &Target) -> usize {
        self.function.instructions().iter().map(|it| cost::operations(module, target, &self.function, it)).sum()
    }

    /// The loop's final state. Meanwhile each carried scalar has an array of its own, with an element for each member.
    fn repeat<'b>(&self, b: &'b Builder, iterate: Intrinsic, state: &[Value<'b>]) -> Value<'b> {
        let (carried, fixed) = self.inputs.split_at(self.carried);
        // The original state goes along unchanged, for the fixed inputs.
        let mut start = Vec::from_iter(carried.iter().map(|input| self.spread(input, state)));
        start.push(b.full(ElementType::Pred, &self.batch, 1));
        start.extend(state);

        let all_axes = Vec::from_iter(0..self.batch.len());
        let end = b.while_loop(
            &start,
            |_, arrays| arrays[self.carried].reduce(0, &all_axes, |a, b| a | b),
            |_, arrays| {
                let (changing, original) = arrays.split_at(self.carried + 1);
                let mut operands = changing[..self.carried].to_vec();
                operands.extend(fixed.iter().map(|input| self.spread(input, original)));
                let results = iterate.call(&operands, Shape::tuple(changing.iter().map(|array| array.shape())));
                [&results, original].concat()
            },
        );

        let column_dims = [&self.batch[..], &[1]].concat();
        let finished = |(element, &original): (usize, &Value<'b>)| {
            let own = carried.iter().zip(&end).filter(|(input, _)| input.element == element);
            let columns = Vec::from_iter(own.map(|(_, array)| array.reshape(&column_dims)));
            if columns.is_empty() {
                original
            } else {
                b.concatenate(&columns, self.batch.len()).reshape(original.dims())
            }
        };
        b.tuple(&Vec::from_iter(state.iter().enumerate().map(finished)))
    }

    /// What `input` is for each member.
    fn spread<'b>(&self, input: &Input, state: &[Value<'b>]) -> Value<'b> {
        let (mut ranges, mut axes) = (Vec::new(), Vec::new());
        for coordinate in &input.at {
            match *coordinate {
                Coordinate::Fixed(index) => ranges.push(index..index + 1),
                Coordinate::Member(axis) => {
                    ranges.push(0..self.batch[axis]);
                    axes.push(axis);
                }
            }
        }
        let own = state[input.element].slice(ranges).reshape(pick(&self.batch, &axes));
        own.broadcast(&self.batch, axes)
    }
}
