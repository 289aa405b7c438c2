//! Dispatches that are recorded once and replayed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ash::vk;

use crate::commands::Commands;
use crate::context::Context;
use crate::memory::Block;
use crate::queue::Work;
use crate::{Binding, Buffer, Entry, Error, Pipeline, Result, Stream, Table};

/// One step of a [`Segment`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Command<'a> {
    /// Runs a kernel. Dispatches with no barrier between them may overlap.
    Dispatch {
        /// The kernel.
        pipeline: &'a Pipeline,
        /// Where its arguments start in the table.
        row: usize,
        /// Workgroups along each axis.
        groups: [u32; 3],
    },
    /// Runs a kernel on a part of its grid. Workgroups keep the numbers that they have in the whole grid, but
    /// `NumWorkgroups` is the size of the part.
    DispatchPart {
        /// The kernel.
        pipeline: &'a Pipeline,
        /// Where its arguments start in the table.
        row: usize,
        /// The number of the first workgroup along each axis.
        first: [u32; 3],
        /// Workgroups along each axis.
        groups: [u32; 3],
    },
    /// Makes later dispatches wait for earlier ones and see their writes.
    Barrier,
    /// Notes the device's clock when earlier commands have finished, for [`Stream::timestamps`].
    Timestamp,
}

/// Recorded commands, which [`Stream::replay`] runs any number of times. Clones share them.
#[derive(Clone)]
pub struct Segment(Arc<Recording>);

struct Recording {
    name: String,
    commands: Commands,
    clock: Option<Clock>,
    table: Arc<Block>,
    _pipelines: Vec<Pipeline>,
}

/// The queries behind a segment's timestamps.
struct Clock {
    pool: vk::QueryPool,
    count: u32,
    /// The submission that last wrote them.
    written: AtomicU64,
    context: Arc<Context>,
}

impl Segment {
    /// Records `commands`, whose rows are in `table`.
    pub fn record(table: &Table, commands: &[Command<'_>]) -> Result<Self> {
        Self::record_named("a kernel", table, commands)
    }

    /// As [`Segment::record`], with what to call the commands if the device fails while it has them.
    pub fn record_named(name: impl Into<String>, table: &Table, commands: &[Command<'_>]) -> Result<Self> {
        let context = &table.block.heap.context;
        let (mut pipelines, mut timestamps) = (Vec::<Pipeline>::new(), 0);
        for command in commands {
            match *command {
                Command::Dispatch { pipeline, row, groups } => {
                    check_dispatch(table, pipeline, row, groups)?;
                    pipelines.push(pipeline.clone());
                }
                Command::DispatchPart { pipeline, row, first, groups } => {
                    // Even an empty part must start inside the limit.
                    let end = [0, 1, 2].map(|axis| first[axis].saturating_add(groups[axis].max(1)));
                    check_dispatch(table, pipeline, row, end)?;
                    pipelines.push(pipeline.clone());
                }
                Command::Timestamp => timestamps += 1,
                Command::Barrier => {}
            }
        }
        pipelines.sort_unstable_by_key(|pipeline| pipeline.0.raw);
        pipelines.dedup_by_key(|pipeline| pipeline.0.raw);
        let clock = (timestamps > 0).then(|| Clock::new(context, timestamps)).transpose()?;
        let queries = clock.as_ref().map_or(vk::QueryPool::null(), |clock| clock.pool);

        // SAFETY: the dispatches were checked above, and there is a query for each timestamp.
        let record = |device: &ash::Device, recording: &Commands| unsafe {
            let (raw, mut bound, mut query) = (recording.raw, vk::Pipeline::null(), 0);
            if timestamps > 0 {
                device.cmd_reset_query_pool(raw, queries, 0, timestamps);
            }
            let mut bind = |pipeline: &Pipeline, row: usize| {
                if std::mem::replace(&mut bound, pipeline.0.raw) != pipeline.0.raw {
                    device.cmd_bind_pipeline(raw, vk::PipelineBindPoint::COMPUTE, bound);
                }
                let address = (table.block.address + 8 * row as u64).to_ne_bytes();
                device.cmd_push_constants(raw, context.layout, vk::ShaderStageFlags::COMPUTE, 0, &address);
            };
            for command in commands {
                match *command {
                    Command::Dispatch { pipeline, row, groups: [x, y, z] } => {
                        bind(pipeline, row);
                        device.cmd_dispatch(raw, x, y, z);
                    }
                    Command::DispatchPart { pipeline, row, first, groups: [x, y, z] } => {
                        bind(pipeline, row);
                        device.cmd_dispatch_base(raw, first[0], first[1], first[2], x, y, z);
                    }
                    Command::Barrier => recording.barrier(
                        vk::PipelineStageFlags::COMPUTE_SHADER,
                        vk::AccessFlags::SHADER_READ | vk::AccessFlags::SHADER_WRITE,
                    ),
                    Command::Timestamp => {
                        device.cmd_write_timestamp(raw, vk::PipelineStageFlags::BOTTOM_OF_PIPE, queries, query);
                        query += 1;
                    }
                }
            }
        };
        let commands =
            Commands::record(context, context.queue_family, vk::CommandBufferUsageFlags::SIMULTANEOUS_USE, record)?;
        let (name, table) = (name.into(), table.block.clone());
        Ok(Self(Arc::new(Recording { name, commands, clock, table, _pipelines: pipelines })))
    }
}

fn check_dispatch(table: &Table, pipeline: &Pipeline, row: usize, groups: [u32; 3]) -> Result<()> {
    let context = &table.block.heap.context;
    context.owns("pipeline", &pipeline.0.context)?;
    let (limit, entries) = (context.target.limits.workgroup_count, table.entries.len());
    if groups.iter().zip(limit).any(|(&count, limit)| count > limit) {
        return Err(Error::InvalidArgument(format!("{groups:?} workgroups are above the device's limit of {limit:?}")));
    }
    if row > entries {
        return Err(Error::InvalidArgument(format!("row {row} is outside a table of {entries} entries")));
    }
    Ok(())
}

struct Replay {
    segments: Vec<Segment>,
    _binding: Binding,
}

impl Work for Replay {
    fn names(&self) -> Vec<&str> {
        self.segments.iter().map(|segment| segment.0.name.as_str()).collect()
    }
}

impl Stream {
    /// Runs the segments in order, as one submission, on the buffers of `binding`.
    ///
    /// # Trust
    /// As for [`Stream::dispatch`].
    pub fn replay(&self, binding: &Binding, segments: Vec<Segment>) -> Result<()> {
        self.device().context().owns("table", &binding.0.table.heap.context)?;
        if !segments.iter().all(|segment| Arc::ptr_eq(&segment.0.table, &binding.0.table)) {
            return Err(Error::InvalidArgument("a segment was recorded against another table".into()));
        }
        let binding = binding.clone();
        self.submit(move |device| {
            let raw: Vec<_> = segments.iter().map(|segment| segment.0.commands.raw).collect();
            let timed: Vec<_> = segments.iter().filter(|segment| segment.0.clock.is_some()).cloned().collect();
            // SAFETY: the segments hold their commands and pipelines, and the binding the table and its buffers.
            let submission = unsafe { device.queue().submit(&raw, Box::new(Replay { segments, _binding: binding }))? };
            for clock in timed.iter().flat_map(|segment| &segment.0.clock) {
                clock.written.fetch_max(submission, Ordering::Release);
            }
            Ok(submission)
        })
    }

    /// Runs one kernel, whose row holds the addresses of `arguments`.
    ///
    /// # Trust
    /// Nothing knows how far a kernel reaches. Whoever vouched for it answers for the grid and the buffers too.
    pub fn dispatch(&self, pipeline: &Pipeline, groups: [u32; 3], arguments: &[Buffer]) -> Result<()> {
        let entries: Vec<_> = (0..arguments.len()).map(|buffer| Entry::Address { buffer, offset: 0 }).collect();
        let table = Table::new(self.device(), entries)?;
        let segment = Segment::record(&table, &[Command::Dispatch { pipeline, row: 0, groups }])?;
        self.replay(&table.bind(arguments.to_vec(), &[])?, vec![segment])
    }

    /// Blocks until earlier work has finished, and returns the device's clock at each [`Command::Timestamp`] of the
    /// segment's last replay. Only differences mean anything.
    pub fn timestamps(&self, segment: &Segment) -> Result<Vec<Duration>> {
        self.record().wait()?;
        let Some(clock) = &segment.0.clock else { return Ok(Vec::new()) };
        self.device().context().owns("segment", &clock.context)?;
        match clock.written.load(Ordering::Acquire) {
            0 => Err(Error::InvalidArgument("the segment has not been replayed".into())),
            written => self.device().queue().wait(written).and_then(|()| clock.read()),
        }
    }
}

impl Clock {
    fn valid_bits(context: &Context) -> u32 {
        context.physical.report.queues[context.queue_family as usize].timestamp_valid_bits
    }

    fn new(context: &Arc<Context>, count: u32) -> Result<Self> {
        if Self::valid_bits(context) == 0 {
            return Err(context.unsupported("timestamps"));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: the count is not zero.
        let pool = context.call("vkCreateQueryPool", || unsafe { context.raw.create_query_pool(&info, None) })?;
        Ok(Self { pool, count, written: 0.into(), context: context.clone() })
    }

    fn read(&self) -> Result<Vec<Duration>> {
        let (context, mut ticks) = (&self.context, vec![0u64; self.count as usize]);
        // The timeline may pass before the results are available, and another replay may be writing them again.
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: there is room for every query, and a finished submission has reset and written them.
        context.call("vkGetQueryPoolResults", || unsafe {
            context.raw.get_query_pool_results(self.pool, 0, &mut ticks, flags)
        })?;
        // In fixed point, since a clock that counts from the epoch has more bits than an f64.
        let period = (f64::from(context.physical.report.properties.limits.timestamp_period) * 2f64.powi(24)) as u128;
        let (first, mask) = (ticks[0], u64::MAX >> (64 - Self::valid_bits(context)));
        let unwrapped = ticks.iter().map(|tick| u128::from(first) + u128::from(tick.wrapping_sub(first) & mask));
        Ok(unwrapped.map(|tick| Duration::from_nanos_u128((tick * period) >> 24)).collect())
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: each submission holds its segments, so none is left that writes these queries.
        unsafe { self.context.raw.destroy_query_pool(self.pool, None) };
    }
}

impl std::fmt::Debug for Segment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Segment").field("name", &self.0.name).finish_non_exhaustive()
    }
}
