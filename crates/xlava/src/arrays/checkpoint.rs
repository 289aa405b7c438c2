//! A model as Hugging Face stores it: a folder with one safetensors file, or with shards and an index of them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{StoredArray, invalid, read_file};
use crate::{Error, Result};

const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
/// For folders whose files have other names, in order of preference: shards have the second ending too.
const ENDINGS: [&str; 2] = [".safetensors.index.json", ".safetensors"];

/// The file that holds or lists the weights in `folder`.
pub(super) fn file_in(folder: &Path) -> io::Result<PathBuf> {
    if let Some(usual) = USUAL_NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists()) {
        return Ok(usual);
    }
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    // macOS leaves a hidden twin beside each file on a foreign disk.
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    for ending in ENDINGS {
        let found: Vec<&str> = names.iter().map(String::as_str).filter(|name| name.ends_with(ending)).collect();
        match found[..] {
            [] => {}
            [only] => return Ok(folder.join(only)),
            _ => return Err(invalid(format!("it holds {}, and no index of them all; name a file", found.join(", ")))),
        }
    }
    if names.iter().any(|name| name.starts_with("pytorch_model")) {
        return Err(invalid("its weights are a PyTorch pickle, which is never loaded; save them as safetensors"));
    }
    Err(invalid(format!("the folder has no {}", USUAL_NAMES.join(" or "))))
}

pub(super) fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// The arrays that an index lists, by name, as if they were in one file.
pub(super) fn read_shards(index: &Path) -> Result<Vec<StoredArray>> {
    let shards = keys_by_shard(index).map_err(|error| Error::read(index, error))?;
    let checkpoint: Arc<Path> = index.into();
    let mut arrays = Vec::new();
    for (shard, keys) in shards {
        let held = read_file(&index.with_file_name(&shard))?;
        let mut held: BTreeMap<_, _> = held.into_iter().map(|array| (array.key.clone(), array)).collect();
        for key in keys {
            let Some(mut array) = held.remove(&Some(key.clone())) else {
                return Err(Error::read(
                    index,
                    invalid(format!("it lists `{key}` in {shard}, which does not hold it")),
                ));
            };
            array.checkpoint = Some(checkpoint.clone());
            arrays.push(array);
        }
    }
    arrays.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(arrays)
}

fn keys_by_shard(index: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
    let bytes = std::fs::read(index)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let document: serde_json::Value = serde_json::from_str(&text).map_err(invalid)?;
    let Some(weight_map) = document["weight_map"].as_object() else {
        return Err(invalid("it has no `weight_map`, so it is not the index of a checkpoint"));
    };
    let mut shards = BTreeMap::<String, Vec<String>>::new();
    for (key, shard) in weight_map {
        let Some(shard) = shard.as_str().filter(|name| stays_in_its_folder(name)) else {
            return Err(invalid(format!("it lists `{key}` in {shard}, which is not a file in its folder")));
        };
        shards.entry(shard.into()).or_default().push(key.clone());
    }
    Ok(shards)
}

fn stays_in_its_folder(name: &str) -> bool {
    Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
