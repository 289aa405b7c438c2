//! A call of a registered target.

use std::sync::Arc;

use xlava_program::{Slice, Value};
use xlava_shape::{ArrayShape, Shape};
use xlava_vulkan::Entry;

use crate::custom::Kind;
use crate::plan::Planner;
use crate::run::Run;
use crate::{Call, CallSite, Error, HandlerError, Leaf, Result, leaf_shape, pipelines};

pub(super) fn plan(
    planner: &mut Planner<'_>,
    target: &str,
    operands: &[Value],
    result: &Value,
    opaque: &Arc<[u8]>,
) -> Result<()> {
    let call = planner.runtime.target(target)?;
    let inputs: Vec<_> = operands.iter().flat_map(leaves).collect();
    let outputs: Vec<_> = leaves(result).collect();
    match &*call.0 {
        // The user's kernel is one more dispatch of the segment.
        Kind::Kernel { kernel, launch } => {
            let shapes: Vec<Shape> = operands.iter().map(|operand| operand.shape.clone()).collect();
            let launch = guarded(target, || launch(&CallSite { operands: &shapes, result: &result.shape, opaque }))?;
            let slices = inputs.iter().chain(&outputs).map(|&(_, slice)| slice);
            let bytes = slices.clone().fold(0u64, |bytes, slice| bytes.saturating_add(slice.size));
            let addresses = slices.map(|slice| planner.address(slice)).collect::<Result<Vec<_>>>();
            let addresses =
                addresses.map_err(|error| Error::CustomCall { target: target.into(), message: error.to_string() })?;
            let row = addresses.into_iter().chain(launch.values.into_iter().map(Entry::Value));
            let pipeline = match planner.custom_kernels.get(target) {
                Some(pipeline) => pipeline.clone(),
                None => pipelines::one(planner.runtime.device(), kernel, None)?,
            };
            planner.custom_kernels.insert(target.into(), pipeline.clone());
            planner.dispatch(pipeline, row, launch.workgroups, launch.work.unwrap_or(bytes.saturating_mul(8)))
        }
        Kind::Host(handler) => {
            let (target, handler, opaque) = (target.to_owned(), handler.clone(), opaque.clone());
            planner.timed_host(move |run| {
                let (stream, operands, results) = (run.stream()?, bind(run, &inputs)?, bind(run, &outputs)?);
                let call = Call {
                    stream,
                    operands: &operands,
                    results: &results,
                    opaque: &opaque,
                    run_id: run.options.run_id,
                };
                // An earlier failure is not this call's, but one of the work that it enqueues is.
                stream.record().wait_submitted()?;
                guarded(&target, || handler(&call).and_then(|()| Ok(stream.record().wait_submitted()?)))
            });
            Ok(())
        }
    }
}

fn leaves(value: &Value) -> impl Iterator<Item = (ArrayShape, Slice)> {
    value.shape.leaves().map(leaf_shape).zip(value.leaves.iter().copied())
}

fn bind(run: &Run<'_>, leaves: &[(ArrayShape, Slice)]) -> Result<Vec<Leaf>> {
    leaves.iter().map(|(shape, slice)| Ok(Leaf { buffer: run.buffer(*slice)?, shape: shape.clone() })).collect()
}

/// Runs the user's code, turning its error or panic into one that names the target.
fn guarded<T>(target: &str, code: impl FnOnce() -> Result<T, HandlerError>) -> Result<T> {
    let outcome = xlava_vulkan::Error::catch(code).map_err(HandlerError::from).flatten();
    outcome.map_err(|error| Error::CustomCall { target: target.into(), message: format!("{error:#}") })
}
