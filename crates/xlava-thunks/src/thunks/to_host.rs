//! Outfeed and send.
//!
//! The value is copied aside on the device, so the run goes on and may overwrite it while another thread brings the
//! copy to the host.

use xlava_program::Value;
use xlava_shape::{ArrayShape, Literal, ShapeTree};
use xlava_vulkan::{Buffer, Stream};

use crate::plan::Planner;
use crate::{Feed, Result, leaf_shape};

enum Snapshot {
    Device(ArrayShape, Buffer),
    Host(Literal),
}

pub(super) fn plan(planner: &mut Planner<'_>, feed: Feed, source: Value) -> Result<()> {
    planner.plan.feeds.insert(feed);
    let leaves = source.shape.leaves().map(leaf_shape).zip(source.leaves);
    let leaves = ShapeTree::from_leaves(&source.shape, leaves).expect("a valid program has a slice for each leaf");
    planner.timed_host(move |run| {
        let stream = run.stream()?;
        if let Some((handler, channel)) = run.options.handler(feed) {
            // Reading an empty value waits for nothing, and the host must not hear of work that is unfinished.
            stream.record().wait()?;
            let value = leaves.clone().try_map(|(shape, slice)| read(stream, shape, &run.buffer(slice)?))?;
            return handler.deliver(run.runtime.feeds(), channel, value);
        }
        let snapshots = leaves.clone().try_map(|(shape, slice)| snapshot(stream, shape, &run.buffer(slice)?))?;
        let copied = stream.record();
        copied.wait_submitted()?;
        let delivery = run.runtime.feeds().announce(feed);
        run.runtime.0.transfers.task(move |stream| {
            stream.wait(&copied)?;
            delivery.complete(snapshots.try_map(|snapshot| match snapshot {
                Snapshot::Device(shape, buffer) => read(stream, shape, &buffer),
                Snapshot::Host(literal) => Ok(literal),
            }));
            Ok(())
        });
        Ok(())
    });
    Ok(())
}

fn snapshot(stream: &Stream, shape: ArrayShape, source: &Buffer) -> Result<Snapshot> {
    if source.size() == 0 {
        return Ok(Snapshot::Host(Literal::zeros(shape)));
    }
    match stream.device().allocate_paged(source.size()) {
        Ok(aside) => Ok(stream.copy(&aside, source).map(|()| Snapshot::Device(shape, aside))?),
        // A run that has started must not fail for want of memory, so give up the overlap.
        Err(_) => read(stream, shape, source).map(Snapshot::Host),
    }
}

fn read(stream: &Stream, shape: ArrayShape, source: &Buffer) -> Result<Literal> {
    let mut literal = Literal::zeros(shape);
    stream.read(source, literal.bytes_mut())?;
    Ok(literal)
}
