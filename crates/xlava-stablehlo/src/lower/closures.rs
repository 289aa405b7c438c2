//! Reducers, comparators and the like that use values from around them, which HLO's functions of elements cannot.
//!
//! Each such value rides along as one more array of the op, with the value in every element.

use rustc_hash::FxHashSet;
use xlava_hlo::{ComputationId, Value};
use xlava_shape::Shape;

use super::{Scope, Values, array};
use crate::error::{Result, unsupported};
use crate::mlir::{Operation, Region};

/// How a function of elements takes an element of each array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    /// All the accumulators, and then all the elements. It gives the new accumulators.
    Reducer,
    /// Two elements of each array in turn.
    Comparator,
    /// One element of each array.
    Map,
}

pub(super) struct Closure<'b> {
    pub(super) function: ComputationId,
    /// The scalars that have to ride along, after the op's own arrays.
    pub(super) captured: Values<'b>,
}

impl<'b> Closure<'b> {
    /// An op's `arrays`, and then the captured values in arrays of the same dimensions.
    pub(super) fn beside(&self, arrays: &[Value<'b>]) -> Result<Values<'b>> {
        let mut all = arrays.to_vec();
        if let Some(&first) = arrays.first().filter(|_| !self.captured.is_empty()) {
            let like = array(first)?;
            all.extend(self.captured.iter().map(|value| value.broadcast(like.dims(), [])));
        }
        Ok(all)
    }
}

impl<'b, 'm> Scope<'b, 'm> {
    /// For an op that cannot take more arrays.
    pub(super) fn scalar_function(&self, region: &'m Region) -> Result<ComputationId> {
        let closure = self.closure(region, Convention::Map)?;
        if !closure.captured.is_empty() {
            return Err(unsupported(
                "in this op, a function of elements that uses an outer value other than a constant",
            ));
        }
        Ok(closure.function)
    }

    pub(super) fn closure(&self, region: &'m Region, convention: Convention) -> Result<Closure<'b>> {
        let is_scalar = |value: &Value<'b>| value.shape().as_array().is_some_and(|it| it.is_scalar());
        let mut ops: Vec<_> = region.operations.iter().collect();
        let mut captures = self.captures_of([(region, &ops[..])])?;
        if !captures.values.iter().all(is_scalar) {
            ops = self.hoist_invariants(region)?;
            captures = self.captures_of([(region, &ops[..])])?;
        }
        if !captures.values.iter().all(is_scalar) {
            return Err(unsupported("a function of elements that combines its arguments with a whole outer array"));
        }

        let own = region.arguments.iter().map(|argument| argument.ty.array().map(Shape::Array));
        let own = own.collect::<Result<Vec<_>>>()?;
        let extra: Vec<_> = captures.values.iter().map(|value| value.shape()).collect();
        let (half, count) = (own.len() / 2, extra.len());
        let parameters = match convention {
            Convention::Reducer => [&own[..half], &extra, &own[half..], &extra].concat(),
            Convention::Comparator => own.iter().chain(extra.iter().flat_map(|it| [it, it])).cloned().collect(),
            Convention::Map => [&own[..], &extra].concat(),
        };
        let function = self.computation("region", parameters, |inner, parameters| {
            let mut arguments = parameters.to_vec();
            let carried: Values<'_> = match convention {
                Convention::Reducer => arguments.drain(half..half + count).collect(),
                Convention::Comparator => parameters[own.len()..].iter().copied().step_by(2).collect(),
                Convention::Map => parameters[own.len()..].to_vec(),
            };
            arguments.truncate(own.len());
            captures.bind(inner, &carried);
            let mut results = inner.inline_ops(region, &ops, &arguments)?;
            if convention == Convention::Reducer {
                results.extend(carried);
            }
            Ok(inner.pack(&results))
        })?;
        Ok(Closure { function, captured: captures.values })
    }

    /// Appends here the region's ops that do not depend on its arguments, such as a slice of an outer array. Gives the
    /// others.
    fn hoist_invariants(&self, region: &'m Region) -> Result<Vec<&'m Operation>> {
        let mut varying: FxHashSet<_> = region.arguments.iter().map(|argument| argument.id).collect();
        let mut kept = Vec::new();
        for op in &region.operations {
            let mut varies = op.results.is_empty() || op.operands.iter().any(|id| varying.contains(id));
            for inner in &op.regions {
                inner.walk(&mut |op| varies |= op.operands.iter().any(|id| varying.contains(id)));
            }
            if varies {
                varying.extend(op.results.iter().map(|(id, _)| *id));
                kept.push(op);
            } else {
                self.nested(|| self.operation(op).map_err(|error| self.program.blame(op, error)))?;
            }
        }
        Ok(kept)
    }
}
