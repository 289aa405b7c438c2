//! The drivers and tools that the commands use, and the environment that makes Vulkan find them.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::install::{Need, Place, cache};

const VULKAN_SDK: &str = "It is part of the Vulkan SDK: https://vulkan.lunarg.com";

const LOADER: Need = Need {
    name: "the Vulkan loader",
    place: Place::Files(&["lib/{arch}-linux-gnu/libvulkan.so.1", "lib64/libvulkan.so.1", "lib/libvulkan.so.1"]),
    conda: &["libvulkan-loader"],
    distribution: ["libvulkan1", "vulkan-loader", "vulkan-icd-loader"],
    otherwise: VULKAN_SDK,
};

const VALIDATION_LAYER: Need = Need {
    name: "the Vulkan validation layer",
    place: Place::Files(&["share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"]),
    conda: &["vulkan-validation-layers"],
    distribution: ["vulkan-validationlayers", "vulkan-validation-layers", "vulkan-validation-layers"],
    otherwise: VULKAN_SDK,
};

pub(crate) const LAVAPIPE: Need = Need {
    name: "lavapipe, a Vulkan driver that runs on the CPU",
    place: Place::Files(&["share/vulkan/icd.d/lvp_icd.{arch}.json", "share/vulkan/icd.d/lvp_icd.json"]),
    conda: &["mesa-lavapipe"],
    distribution: ["mesa-vulkan-drivers", "mesa-vulkan-drivers", "vulkan-swrast"],
    otherwise: "Install your GPU's Vulkan driver, or Mesa",
};

pub(crate) const RADV: Need = Need {
    name: "RADV, the driver that has AMD's shader compiler",
    place: Place::Files(&["share/vulkan/icd.d/radeon_icd.{arch}.json", "share/vulkan/icd.d/radeon_icd.json"]),
    conda: &[],
    distribution: ["mesa-vulkan-drivers", "mesa-vulkan-drivers", "vulkan-radeon"],
    otherwise: "It is part of Mesa",
};

pub(crate) const SWIFTSHADER: Need = Need {
    name: "SwiftShader, a Vulkan driver with only 32-bit types",
    place: Place::Files(&[
        "lib/chromium/vk_swiftshader_icd.json",
        "lib64/chromium-browser/vk_swiftshader_icd.json",
        "google/chrome/vk_swiftshader_icd.json",
    ]),
    conda: &[],
    distribution: ["chromium-common", "chromium-common", "chromium"],
    otherwise: "It comes with Chromium and with Google Chrome",
};

pub(crate) const SPIRV_VAL: Need = Need {
    name: "spirv-val",
    place: Place::Program("spirv-val"),
    conda: &["spirv-tools"],
    distribution: ["spirv-tools"; 3],
    otherwise: VULKAN_SDK,
};

pub(crate) const GLSLANG: Need = Need {
    name: "glslang",
    place: Place::Program("glslangValidator"),
    conda: &["glslang"],
    distribution: ["glslang-tools", "glslang", "glslang"],
    otherwise: VULKAN_SDK,
};

pub(crate) const RUFF: Need = Need {
    name: "ruff",
    place: Place::Program("ruff"),
    conda: &["ruff"],
    distribution: ["", "ruff", "ruff"],
    otherwise: "Run:\n\n    pip install ruff",
};

pub(crate) const MYPY: Need = Need {
    name: "mypy",
    place: Place::Program("mypy"),
    conda: &["mypy"],
    distribution: ["mypy", "python3-mypy", "mypy"],
    otherwise: "Run:\n\n    pip install mypy",
};

pub(crate) const PYTHON: Need = Need {
    name: "Python 3.11 or later",
    place: Place::Program("python3"),
    conda: &["python"],
    distribution: ["python3-venv", "python3", "python"],
    otherwise: "See https://www.python.org/downloads",
};

pub(crate) const ACTIONLINT: Need = Need {
    name: "actionlint",
    place: Place::Program("actionlint"),
    conda: &["actionlint"],
    distribution: ["", "", "actionlint"],
    otherwise: "See https://github.com/rhysd/actionlint",
};

pub(crate) const RUST_FOR_OTHER_SYSTEMS: Need = Need {
    name: "Rust with the standard libraries of Windows and macOS",
    place: Place::Program("rustc"),
    conda: &["rust=1.96", "rust-std-x86_64-pc-windows-msvc", "rust-std-aarch64-apple-darwin"],
    distribution: [""; 3],
    otherwise: "rustup has them",
};

/// Variables to set for a child process.
pub(crate) type Environment = Vec<(&'static str, OsString)>;

/// The loader's two names for its list of drivers. Older loaders know only the second.
const DRIVER_LISTS: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];

pub(crate) fn user_chose_a_driver() -> bool {
    DRIVER_LISTS.iter().any(|name| std::env::var_os(name).is_some())
}

/// The driver that the user chose, or else lavapipe.
pub(crate) fn main_driver() -> Result<Environment> {
    if user_chose_a_driver() { Ok(Vec::new()) } else { driver(&LAVAPIPE) }
}

/// Makes this the only driver.
pub(crate) fn driver(driver: &Need) -> Result<Environment> {
    driver.get().map(only_driver)
}

pub(crate) fn only_driver(manifest: PathBuf) -> Environment {
    DRIVER_LISTS.map(|name| (name, manifest.clone().into())).into()
}

/// Lavapipe with other subgroups than its usual ones. Mesa's cache of kernels would not tell the two apart.
pub(crate) fn lavapipe_with_lanes(lanes: u32) -> Result<Environment> {
    let mut environment = driver(&LAVAPIPE)?;
    environment.push(("LP_NATIVE_VECTOR_WIDTH", (32 * lanes).to_string().into()));
    environment.push(("MESA_SHADER_CACHE_DIR", cache()?.join(format!("kernels-of-{lanes}-lanes")).into()));
    Ok(environment)
}

/// Most of the tests' time goes into lavapipe's compiler, and a third less without LLVM's optimisations.
pub(crate) fn unoptimised() -> Environment {
    vec![("GALLIVM_PERF", "nopt".into())]
}

/// Makes the loader available. Outside Linux it comes with the GPU's driver.
pub(crate) fn loader() -> Result<Environment> {
    if !cfg!(target_os = "linux") || LOADER.on_system().is_some() {
        return Ok(Environment::new());
    }
    lend_library(&LOADER.get()?)
}

/// Makes xlava-vulkan turn the validation layer on, and fail on any message from it.
pub(crate) fn validation() -> Result<Environment> {
    let mut environment = vec![("XLAVA_VALIDATION", "1".into())];
    let manifest = VALIDATION_LAYER.get()?;
    if manifest.starts_with(cache()?) {
        let libraries = manifest.ancestors().nth(4).context("the layer is not under share/vulkan")?.join("lib");
        // The manifest gives its library's bare name, which the system's search path would not find.
        let mut contents: serde_json::Value = serde_json::from_slice(&fs::read(&manifest)?)?;
        let path = &mut contents["layer"]["library_path"];
        *path = libraries.join(path.as_str().context("the layer names no library")?).to_string_lossy().into();
        let folder = private_folder("layer")?;
        fs::write(folder.join("validation.json"), contents.to_string())?;
        environment.push(("VK_LAYER_PATH", folder.into()));
        // A driver of the system's would otherwise load a C++ runtime first that is too old for the layer.
        environment.extend(lend_library(&libraries.join("libstdc++.so.6"))?);
    }
    Ok(environment)
}

/// Puts one of conda's libraries on the search path, without all those that lie beside it.
fn lend_library(library: &Path) -> Result<Environment> {
    let Some(name) = library.file_name().filter(|_| cache().is_ok_and(|cache| library.starts_with(cache))) else {
        return Ok(Environment::new());
    };
    let folder = own_files()?.join("lib");
    fs::create_dir_all(&folder)?;
    fs::copy(library, folder.join(name)).with_context(|| format!("cannot copy {}", library.display()))?;
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
    Ok(vec![("LD_LIBRARY_PATH", std::env::join_paths(std::iter::once(folder).chain(inherited))?)])
}

/// xtask's own folder among the build's outputs.
pub(crate) fn own_files() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("xtask-files"))
}

/// An empty folder among the build's outputs.
pub(crate) fn private_folder(name: impl AsRef<Path>) -> Result<PathBuf> {
    let folder = own_files()?.join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
