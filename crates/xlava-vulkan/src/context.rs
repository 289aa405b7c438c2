//! The logical device. Every Vulkan object holds the context, so it is destroyed last.

use std::sync::{Arc, OnceLock};

use ash::prelude::VkResult;
use ash::{ext, khr, vk};
use parking_lot::Mutex;
use xlava_target::{Paging, Target};

use crate::faults::Faults;
use crate::instance::{Instance, LIFECYCLE};
use crate::physical::Physical;
use crate::{Error, Options, Result, bfloat16};

pub(crate) struct Context {
    pub(crate) raw: ash::Device,
    pub(crate) physical: Physical,
    pub(crate) target: Target,
    pub(crate) queue_family: u32,
    /// The layout of every pipeline: one address, pushed.
    pub(crate) layout: vk::PipelineLayout,
    /// The families of the device's queues, each once. Every buffer is shared between them.
    pub(crate) families: Vec<u32>,
    /// For each queue family, the command buffers that are ready to be recorded, each with a pool of its own.
    pub(crate) idle_commands: Vec<Mutex<Vec<(vk::CommandPool, vk::CommandBuffer)>>>,
    lost: OnceLock<Error>,
    faults: Option<Faults>,
    pub(crate) instance: Arc<Instance>,
}

impl Context {
    pub(crate) fn new(instance: Arc<Instance>, physical: Physical, options: &Options) -> Result<Arc<Self>> {
        let report = &physical.report;
        let queue_family = report.queue_family().expect("a usable device has a compute queue");
        let queues_of = |family, priorities| {
            vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(priorities)
        };
        let queues = match report.transfer_queue() {
            None => vec![queues_of(queue_family, &[1.0])],
            Some((family, _)) if family == queue_family => vec![queues_of(family, &[1.0, 1.0])],
            Some((family, _)) => vec![queues_of(queue_family, &[1.0]), queues_of(family, &[1.0])],
        };
        let extensions: Vec<_> = report.extensions.iter().map(|name| name.as_ptr()).collect();
        // Only types and layouts, which cost nothing unless a kernel uses them.
        let features = vk::PhysicalDeviceFeatures {
            shader_int16: report.features.shader_int16,
            shader_int64: report.features.shader_int64,
            shader_float64: report.features.shader_float64,
            ..Default::default()
        };
        let mut features11 = vk::PhysicalDeviceVulkan11Features {
            storage_buffer16_bit_access: report.features11.storage_buffer16_bit_access,
            ..Default::default()
        };
        let has_matrices = report.extensions.contains(&khr::cooperative_matrix::NAME);
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
        let mut features12 = vk::PhysicalDeviceVulkan12Features {
            buffer_device_address: vk::TRUE,
            timeline_semaphore: vk::TRUE,
            shader_int8: report.features12.shader_int8,
            shader_float16: report.features12.shader_float16,
            storage_buffer8_bit_access: report.features12.storage_buffer8_bit_access,
            shader_subgroup_extended_types: report.features12.shader_subgroup_extended_types,
            subgroup_broadcast_dynamic_id: report.features12.subgroup_broadcast_dynamic_id,
            vulkan_memory_model: has_matrices.into(),
            vulkan_memory_model_device_scope: has_matrices.into(),
            scalar_block_layout: report.features12.scalar_block_layout,
            ..Default::default()
        };
        let mut size_control =
            vk::PhysicalDeviceSubgroupSizeControlFeatures { p_next: std::ptr::null_mut(), ..report.size_control };
        let mut bfloat16_matrices = bfloat16::Features::MATRICES;
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&features)
            .push_next(&mut features11)
            .push_next(&mut features12);
        if report.extensions.contains(&ext::subgroup_size_control::NAME) {
            info = info.push_next(&mut size_control);
        }
        if has_matrices {
            info = info.push_next(&mut matrices);
        }
        if report.extensions.contains(&bfloat16::NAME) {
            info = info.push_next(&mut bfloat16_matrices);
        }
        let lifecycle = LIFECYCLE.lock();
        // SAFETY: the device reported every feature and extension that is asked for.
        let created = unsafe { instance.raw.create_device(physical.handle, &info, None) };
        drop(lifecycle);
        let raw = created.map_err(|result| Error::driver("vkCreateDevice", result))?;

        let mut target = report.target();
        if let Some(work) = options.work_per_submission {
            target.tuning.work_per_submission = work.max(1);
            target.tuning.smallest_part = Some(1);
        }
        if let Some(bytes) = options.allocation_limit {
            target.limits.allocation_bytes = target.limits.allocation_bytes.min(Paging::new(bytes).largest_whole);
        }
        let mut context = Self {
            raw,
            target,
            families: queues.iter().map(|queue| queue.queue_family_index).collect(),
            idle_commands: report.queues.iter().map(|_| Mutex::default()).collect(),
            physical,
            queue_family,
            layout: vk::PipelineLayout::null(),
            lost: OnceLock::new(),
            faults: options.faults.clone(),
            instance,
        };
        let address = [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(8)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&address);
        // SAFETY: every device allows 128 bytes of push constants.
        let create = || unsafe { context.raw.create_pipeline_layout(&info, None) };
        context.layout = context.call("vkCreatePipelineLayout", create)?;
        Ok(Arc::new(context))
    }

    /// Makes a fallible call on the device.
    pub(crate) fn call<T>(&self, name: &'static str, call: impl FnOnce() -> VkResult<T>) -> Result<T> {
        self.check(name, self.inject(name).and_then(|()| call()))
    }

    /// The failure that a test wants in place of this call, if any.
    pub(crate) fn inject(&self, call: &'static str) -> VkResult<()> {
        self.faults.as_ref().map_or(Ok(()), |faults| faults.0(call))
    }

    /// Every failure on the device passes through here, so that its loss is remembered.
    pub(crate) fn check<T>(&self, call: &'static str, result: VkResult<T>) -> Result<T> {
        result.map_err(|result| match Error::driver(call, result) {
            lost @ Error::DeviceLost { .. } => self.lost.get_or_init(|| lost).clone(),
            other => other,
        })
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Fails once the device is lost or the validation layer has spoken.
    pub(crate) fn health(&self) -> Result<()> {
        self.instance.findings.check()?;
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Refuses a `what` that was made by another device.
    pub(crate) fn owns(&self, what: &str, owner: &Context) -> Result<()> {
        if std::ptr::eq(self, owner) {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!("the {what} belongs to another device")))
    }

    pub(crate) fn unsupported(&self, missing: impl Into<String>) -> Error {
        Error::Unsupported { device: self.target.name.clone(), missing: vec![missing.into()] }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _lifecycle = LIFECYCLE.lock();
        // SAFETY: every other object of the device held this context, so all are gone, the queue's work included.
        unsafe {
            for (pool, _) in self.idle_commands.drain(..).flat_map(Mutex::into_inner) {
                self.raw.destroy_command_pool(pool, None);
            }
            self.raw.destroy_pipeline_layout(self.layout, None);
            self.raw.destroy_device(None);
        }
    }
}
