//! Reads `recorded.txt`.

use ash::vk;

use crate::bfloat16;
use crate::physical::Report;

/// The description of that name.
pub(super) fn device(name: &str) -> Report {
    let mut report = Report::default();
    // Every device there has these.
    report.properties.api_version = vk::API_VERSION_1_2;
    report.properties11.subgroup_supported_stages = vk::ShaderStageFlags::COMPUTE;
    report.properties11.subgroup_supported_operations =
        vk::SubgroupFeatureFlags::SHUFFLE | vk::SubgroupFeatureFlags::BALLOT;

    let (_, section) = include_str!("../recorded.txt").split_once(&format!("[{name}]")).expect("a recorded device");
    let lines = section.lines().skip(1).take_while(|line| !line.is_empty());
    for (key, value) in lines.map(|line| line.split_once(" = ").unwrap()) {
        match key {
            "like" => report = device(value),
            "has" => value.split(' ').for_each(|name| *feature(&mut report, name) = vk::TRUE),
            "matrices" => report.add_matrices(&list(value, matrix_form), &bfloat16::Features::MATRICES),
            "queues" => report.queues = list(value, queue_family),
            "heaps" => report.memory = report.memory.memory_heaps(&list(value, heap)),
            "types" => report.memory = report.memory.memory_types(&list(value, memory_type)),
            "maxMemoryAllocationSize" => report.properties11.max_memory_allocation_size = number(value),
            _ => set_property(&mut report, key, word(value)),
        }
    }
    report
}

fn number(text: &str) -> u64 {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).unwrap()
}

fn word(text: &str) -> u32 {
    number(text).try_into().unwrap()
}

fn list<T>(text: &str, read: fn(&[&str]) -> T) -> Vec<T> {
    text.split(", ").map(|item| read(&Vec::from_iter(item.split(' ')))).collect()
}

fn queue_family(fields: &[&str]) -> vk::QueueFamilyProperties {
    vk::QueueFamilyProperties::default()
        .queue_flags(vk::QueueFlags::from_raw(word(fields[0])))
        .queue_count(word(fields[1]))
        .timestamp_valid_bits(word(fields[2]))
}

fn heap(fields: &[&str]) -> vk::MemoryHeap {
    vk::MemoryHeap { size: number(fields[0]) << 20, flags: vk::MemoryHeapFlags::from_raw(word(fields[1])) }
}

fn memory_type(fields: &[&str]) -> vk::MemoryType {
    vk::MemoryType { heap_index: word(fields[0]), property_flags: vk::MemoryPropertyFlags::from_raw(word(fields[1])) }
}

fn matrix_form(fields: &[&str]) -> vk::CooperativeMatrixPropertiesKHR<'static> {
    use vk::ComponentTypeKHR as Type;
    let size = Vec::from_iter(fields[0].split('x').map(word));
    let (input, sum) = match fields[1] {
        "f16" => (Type::FLOAT16, Type::FLOAT32),
        "bf16" => (bfloat16::COMPONENT_TYPE, Type::FLOAT32),
        "s8" => (Type::SINT8, Type::SINT32),
        other => panic!("an unknown type `{other}`"),
    };
    let form = vk::CooperativeMatrixPropertiesKHR::default().scope(vk::ScopeKHR::SUBGROUP);
    form.m_size(size[0]).n_size(size[1]).k_size(size[2]).a_type(input).b_type(input).c_type(sum).result_type(sum)
}

fn set_property(report: &mut Report, name: &str, value: u32) {
    let Report { properties, properties11, properties12, subgroup_sizes, .. } = report;
    let independence = vk::ShaderFloatControlsIndependence::from_raw(value as i32);
    match name {
        "vendorID" => properties.vendor_id = value,
        "deviceType" => properties.device_type = vk::PhysicalDeviceType::from_raw(value as i32),
        "driverID" => properties12.driver_id = vk::DriverId::from_raw(value as i32),
        "driverVersion" => properties.driver_version = value,
        "subgroupSize" => properties11.subgroup_size = value,
        "minSubgroupSize" => subgroup_sizes.min_subgroup_size = value,
        "maxSubgroupSize" => subgroup_sizes.max_subgroup_size = value,
        "maxComputeWorkgroupSubgroups" => subgroup_sizes.max_compute_workgroup_subgroups = value,
        "requiredSubgroupSizeStages" => {
            subgroup_sizes.required_subgroup_size_stages = vk::ShaderStageFlags::from_raw(value)
        }
        "maxComputeWorkGroupInvocations" => {
            properties.limits.max_compute_work_group_invocations = value;
            properties.limits.max_compute_work_group_size = [value, 1, 1];
        }
        "maxComputeSharedMemorySize" => properties.limits.max_compute_shared_memory_size = value,
        "denormBehaviorIndependence" => properties12.denorm_behavior_independence = independence,
        "roundingModeIndependence" => properties12.rounding_mode_independence = independence,
        _ => panic!("an unknown property `{name}`"),
    }
}

fn feature<'a>(report: &'a mut Report, name: &str) -> &'a mut vk::Bool32 {
    match name {
        "shaderInt8" => &mut report.features12.shader_int8,
        "shaderInt64" => &mut report.features.shader_int64,
        "shaderFloat16" => &mut report.features12.shader_float16,
        "shaderFloat64" => &mut report.features.shader_float64,
        "storageBuffer8BitAccess" => &mut report.features12.storage_buffer8_bit_access,
        "storageBuffer16BitAccess" => &mut report.features11.storage_buffer16_bit_access,
        "bufferDeviceAddress" => &mut report.features12.buffer_device_address,
        "timelineSemaphore" => &mut report.features12.timeline_semaphore,
        "vulkanMemoryModel" => &mut report.features12.vulkan_memory_model,
        "vulkanMemoryModelDeviceScope" => &mut report.features12.vulkan_memory_model_device_scope,
        "subgroupSizeControl" => &mut report.size_control.subgroup_size_control,
        "computeFullSubgroups" => &mut report.size_control.compute_full_subgroups,
        "shaderDenormPreserveFloat16" => &mut report.properties12.shader_denorm_preserve_float16,
        "shaderRoundingModeRTEFloat16" => &mut report.properties12.shader_rounding_mode_rte_float16,
        "integerDotProduct4x8BitPackedMixedSignednessAccelerated" => {
            &mut report.integer_dots.integer_dot_product4x8_bit_packed_mixed_signedness_accelerated
        }
        "shaderSignedZeroInfNanPreserveFloat16" => &mut report.properties12.shader_signed_zero_inf_nan_preserve_float16,
        "shaderSignedZeroInfNanPreserveFloat32" => &mut report.properties12.shader_signed_zero_inf_nan_preserve_float32,
        "shaderSignedZeroInfNanPreserveFloat64" => &mut report.properties12.shader_signed_zero_inf_nan_preserve_float64,
        _ => panic!("an unknown feature `{name}`"),
    }
}
