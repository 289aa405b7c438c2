//! Asks a driver for its statistics and machine code of each kernel. `xlava-vulkan` has no use for that extension.
#![allow(unsafe_code)]

use std::ffi::CStr;

use anyhow::{Context, Result};
use ash::khr::pipeline_executable_properties as executables;
use ash::vk;
use serde_json::{Map, Value, json};
use xlava_program::{Kernel, Program};

/// Prints a JSON array with the `statistics` and `code` of each kernel in a compiled program.
///
/// It destroys nothing, so the process should end.
pub(crate) fn print_statistics(program: &str) -> Result<()> {
    let program = Program::from_bytes(&std::fs::read(program)?)?;
    let driver = Box::leak(Box::new(Driver::open()?));
    let mut reports = Vec::new();
    for kernel in &program.kernels {
        let executable = vk::PipelineExecutableInfoKHR::default().pipeline(driver.compile(kernel)?);
        reports.push(json!({ "statistics": driver.statistics(&executable)?, "code": driver.code(&executable)? }));
    }
    println!("{}", Value::Array(reports));
    Ok(())
}

struct Driver {
    /// Keeps the loader in memory.
    _entry: ash::Entry,
    device: ash::Device,
    executables: executables::Device,
    layout: vk::PipelineLayout,
}

impl Driver {
    fn open() -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let instance_info = vk::InstanceCreateInfo::default().application_info(&application);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [executables::NAME.as_ptr()];
        // Mesa compiles whatever a chip can do, so the kernels' own features need not be enabled.
        let mut features =
            vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
        let device_info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut features);
        let address = [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(8)];
        let layout_info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&address);
        // SAFETY: each call gets handles that earlier ones made.
        unsafe {
            let entry = ash::Entry::load()?;
            let instance = entry.create_instance(&instance_info, None)?;
            let physical = *instance.enumerate_physical_devices()?.first().context("the driver has no device")?;
            let device = instance.create_device(physical, &device_info, None)?;
            let layout = device.create_pipeline_layout(&layout_info, None)?;
            Ok(Self { _entry: entry, executables: executables::Device::new(&instance, &device), device, layout })
        }
    }

    /// Pins the subgroup size as the runtime does.
    fn compile(&self, kernel: &Kernel) -> Result<vk::Pipeline> {
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(c"main");
        let mut pin = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = kernel.subgroup_size {
            pin.required_subgroup_size = size;
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS).push_next(&mut pin);
        }
        let capture = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
            | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        let info = vk::ComputePipelineCreateInfo::default().flags(capture).layout(self.layout);
        // SAFETY: our own compiler wrote the kernel, for this device.
        unsafe {
            let code = vk::ShaderModuleCreateInfo::default().code(&kernel.spirv);
            let info = info.stage(stage.module(self.device.create_shader_module(&code, None)?));
            let pipelines = self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            Ok(pipelines.map_err(|(_, error)| error)?[0])
        }
    }

    fn statistics(&self, executable: &vk::PipelineExecutableInfoKHR) -> Result<Map<String, Value>> {
        use vk::PipelineExecutableStatisticFormatKHR as Format;
        let mut figures = Map::new();
        // SAFETY: the pipeline captured its statistics, and the union is read only where it holds an integer.
        unsafe {
            for statistic in self.executables.get_pipeline_executable_statistics(executable)? {
                if [Format::UINT64, Format::INT64].contains(&statistic.format) {
                    figures.insert(statistic.name_as_c_str()?.to_string_lossy().into(), statistic.value.u64.into());
                }
            }
        }
        Ok(figures)
    }

    /// The last of the forms that the driver shows, which is the machine code.
    fn code(&self, executable: &vk::PipelineExecutableInfoKHR) -> Result<String> {
        // SAFETY: the pipeline captured its forms. This call gives only their sizes.
        let mut forms = unsafe { self.executables.get_pipeline_executable_internal_representations(executable)? };
        let mut count = forms.len() as u32;
        let Some(last) = forms.last_mut() else { return Ok(String::new()) };
        let mut text = vec![0u8; last.data_size + 1];
        last.p_data = text.as_mut_ptr().cast();
        let fill = self.executables.fp().get_pipeline_executable_internal_representations_khr;
        // SAFETY: `forms` has `count` entries, of which one points at memory, as large as the driver asked for.
        unsafe { fill(self.device.handle(), executable, &mut count, forms.as_mut_ptr()).result()? };
        Ok(CStr::from_bytes_until_nul(&text)?.to_string_lossy().into())
    }
}
