//! Recorded command buffers.

use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use crate::Result;
use crate::context::Context;

/// How many finished command buffers are kept for reuse.
const IDLE_LIMIT: usize = 128;

/// A command buffer with a pool of its own, so that recording takes no lock.
///
/// Each ends with a barrier. So submissions need no semaphore between them, and once one has finished the host
/// sees its writes.
pub(crate) struct Commands {
    pub(crate) raw: vk::CommandBuffer,
    pool: vk::CommandPool,
    family: u32,
    context: Arc<Context>,
}

impl Commands {
    pub(crate) fn record(
        context: &Arc<Context>,
        family: u32,
        usage: vk::CommandBufferUsageFlags,
        record: impl FnOnce(&ash::Device, &Commands),
    ) -> Result<Self> {
        let idle = context.idle_commands[family as usize].lock().pop();
        let commands = match idle {
            Some((pool, raw)) => Self { raw, pool, family, context: context.clone() },
            None => Self::new(context, family)?,
        };
        let (device, begin) = (&context.raw, vk::CommandBufferBeginInfo::default().flags(usage));
        // SAFETY: the buffer is new or was reset, and no other thread has its pool.
        context.call("vkBeginCommandBuffer", || unsafe { device.begin_command_buffer(commands.raw, &begin) })?;
        record(device, &commands);
        commands.barrier(
            Stage::COMPUTE_SHADER | Stage::TRANSFER | Stage::HOST,
            Access::SHADER_READ
                | Access::SHADER_WRITE
                | Access::TRANSFER_READ
                | Access::TRANSFER_WRITE
                | Access::HOST_READ
                | Access::HOST_WRITE,
        );
        // SAFETY: the buffer is being recorded.
        context.call("vkEndCommandBuffer", || unsafe { device.end_command_buffer(commands.raw) })?;
        Ok(commands)
    }

    fn new(context: &Arc<Context>, family: u32) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device has a queue of that family, and the pool is this thread's alone.
        unsafe {
            let pool = context.call("vkCreateCommandPool", || context.raw.create_command_pool(&info, None))?;
            let mut commands = Self { raw: vk::CommandBuffer::null(), pool, family, context: context.clone() };
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            commands.raw = context.call("vkAllocateCommandBuffers", || context.raw.allocate_command_buffers(&info))?[0];
            Ok(commands)
        }
    }

    /// While recording: makes the given later accesses wait for all earlier work and see its writes.
    pub(crate) fn barrier(&self, mut stages: Stage, mut accesses: Access) {
        let mut earlier = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let mut writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        // Only the main family runs kernels, and another may not even name their stage.
        if self.family != self.context.queue_family {
            earlier = Stage::TRANSFER;
            writes = Access::TRANSFER_WRITE;
            stages &= !Stage::COMPUTE_SHADER;
            accesses &= !(Access::SHADER_READ | Access::SHADER_WRITE);
        }
        let barrier = [vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(accesses)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: `record` lends the buffer only while it is being recorded.
        unsafe { self.context.raw.cmd_pipeline_barrier(self.raw, earlier, stages, flags, &barrier, &[], &[]) };
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        let context = &self.context;
        let mut idle = context.idle_commands[self.family as usize].lock();
        // SAFETY: each submission holds its command buffers, so this one is not pending.
        unsafe {
            if idle.len() < IDLE_LIMIT
                && self.raw != vk::CommandBuffer::null()
                && context.raw.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty()).is_ok()
            {
                idle.push((self.pool, self.raw));
            } else {
                context.raw.destroy_command_pool(self.pool, None);
            }
        }
    }
}
