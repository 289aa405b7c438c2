//! Kernels, ready to dispatch.

use std::sync::Arc;

use ash::vk;

use crate::context::Context;
use crate::{Device, Error, PipelineCache, Result};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

/// A compute kernel that the driver has accepted. Clones share it.
///
/// Its entry point is `main`, and it has no descriptors. Its one push constant is the device address of its row in a
/// [`Table`](crate::Table): 64 bits for each argument, usually a buffer's address. In GLSL:
///
/// ```glsl
/// #extension GL_EXT_buffer_reference : require
/// layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
/// layout(buffer_reference, buffer_reference_align = 8) readonly buffer Row { Floats x; Floats y; };
/// layout(push_constant) uniform Arguments { Row row; };
/// ```
#[derive(Clone)]
pub struct Pipeline(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub(crate) raw: vk::Pipeline,
    pub(crate) context: Arc<Context>,
}

impl Pipeline {
    /// Hands a SPIR-V module to the driver. Words in memory become bytes with `bytemuck::cast_slice`.
    ///
    /// With a `subgroup_size`, the kernel gets full subgroups of just that size, and its workgroup's width must be a
    /// multiple of it. A workgroup above the device's limits is refused.
    ///
    /// # Trust
    /// This is like loading a shared library. Drivers do not check SPIR-V, and a kernel can reach any address: on a
    /// software driver, all of this process. Load only valid kernels that stay inside the buffers they are given.
    pub fn from_trusted_spirv(device: &Device, spirv: &[u8], subgroup_size: Option<u32>) -> Result<Self> {
        Self::new(device.context(), vk::PipelineCache::null(), spirv, subgroup_size)
    }

    /// As [`Pipeline::from_trusted_spirv`], on the cache's device. The driver looks for its work there first, and
    /// adds what was missing.
    pub fn from_trusted_spirv_cached(cache: &PipelineCache, spirv: &[u8], subgroup_size: Option<u32>) -> Result<Self> {
        Self::new(&cache.context, cache.raw, spirv, subgroup_size)
    }

    fn new(context: &Arc<Context>, cache: vk::PipelineCache, spirv: &[u8], subgroup_size: Option<u32>) -> Result<Self> {
        let report = &context.physical.report;
        let words: Vec<u32> = spirv.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect();
        if !spirv.len().is_multiple_of(4) || words.len() <= HEADER_WORDS || words[0] != MAGIC {
            return Err(Error::InvalidArgument(format!("these {} bytes are not a SPIR-V module", spirv.len())));
        }
        if let Some(size) = subgroup_size.filter(|&size| !report.offers_subgroup_size(size)) {
            return Err(context.unsupported(format!("subgroups of {size} lanes")));
        }
        if let Some(size @ [width, ..]) = workgroup_size(&words) {
            if let Some(missing) = report.lacks_workgroup(size, subgroup_size) {
                return Err(context.unsupported(missing));
            } else if let Some(lanes) = subgroup_size.filter(|&lanes| !width.is_multiple_of(lanes)) {
                let problem = format!("a workgroup that is {width} wide does not divide into subgroups of {lanes}");
                return Err(Error::InvalidArgument(problem));
            }
        }
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(c"main");
        let mut pin = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = subgroup_size {
            if report.size_control.compute_full_subgroups != 0 {
                stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
            }
            if report.pins_subgroups() {
                pin.required_subgroup_size = size;
                stage = stage.push_next(&mut pin);
            }
        }

        // SAFETY: the caller vouches for the module, and the subgroup settings were checked above.
        let created = unsafe {
            let code = vk::ShaderModuleCreateInfo::default().code(&words);
            let module = context.call("vkCreateShaderModule", || context.raw.create_shader_module(&code, None))?;
            let info = vk::ComputePipelineCreateInfo::default()
                .flags(vk::PipelineCreateFlags::DISPATCH_BASE)
                .stage(stage.module(module))
                .layout(context.layout);
            let created = context.call("vkCreateComputePipelines", || {
                context.raw.create_compute_pipelines(cache, &[info], None).map_err(|(_, result)| result)
            });
            context.raw.destroy_shader_module(module, None);
            created
        };
        let raw = created?[0];
        let pipeline = Self(Arc::new(Compiled { raw, context: context.clone() }));
        context.health().map(|()| pipeline)
    }
}

/// The `LocalSize` that a module declares.
fn workgroup_size(words: &[u32]) -> Option<[u32; 3]> {
    const EXECUTION_MODE: u32 = 16;
    const LOCAL_SIZE: u32 = 17;
    let mut rest = &words[HEADER_WORDS..];
    loop {
        let length = (*rest.first()? as usize >> 16).max(1);
        match *rest.split_off(..length)? {
            [first, _, LOCAL_SIZE, x, y, z] if first & 0xffff == EXECUTION_MODE => return Some([x, y, z]),
            _ => {}
        }
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        // SAFETY: each segment holds its pipelines, so none is left that uses this one.
        unsafe { self.context.raw.destroy_pipeline(self.raw, None) };
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pipeline").field(&self.0.raw).finish()
    }
}
