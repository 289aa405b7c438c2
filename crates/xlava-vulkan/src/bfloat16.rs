//! The declarations of `VK_KHR_shader_bfloat16`, which is newer than `ash` 0.38.

use std::ffi::{CStr, c_void};

use ash::vk;

pub(crate) const NAME: &CStr = c"VK_KHR_shader_bfloat16";

/// `VK_COMPONENT_TYPE_BFLOAT16_KHR`
pub(crate) const COMPONENT_TYPE: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);

/// `VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR`
const STRUCTURE_TYPE: vk::StructureType = vk::StructureType::from_raw(1_000_141_000);

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`
#[repr(C)]
pub(crate) struct Features {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    shader_type: vk::Bool32,
    dot_product: vk::Bool32,
    cooperative_matrix: vk::Bool32,
}

impl Features {
    pub(crate) const NONE: Self = Self {
        s_type: STRUCTURE_TYPE,
        p_next: std::ptr::null_mut(),
        shader_type: vk::FALSE,
        dot_product: vk::FALSE,
        cooperative_matrix: vk::FALSE,
    };

    /// What cooperative matrices of bf16 need.
    pub(crate) const MATRICES: Self = Self { shader_type: vk::TRUE, cooperative_matrix: vk::TRUE, ..Self::NONE };

    pub(crate) fn has_matrices(&self) -> bool {
        self.shader_type != vk::FALSE && self.cooperative_matrix != vk::FALSE
    }
}

// SAFETY: the structure starts with its type and a next pointer, and the specification lets it extend this one.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Features {}

// SAFETY: as above.
unsafe impl vk::ExtendsDeviceCreateInfo for Features {}
