//! A table of named arrays, followed by their bytes.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use safetensors::{Dtype, SafeTensorError, SafeTensors};
use xlava_shape::{ArrayShape, ElementType};

use super::mapped::MappedFile;
use super::stored::Contents;
use super::{StoredArray, invalid};

/// The length of the table comes first, and then the table in JSON.
pub(super) fn is_file(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub(super) fn read(file: File, path: &Path) -> io::Result<Vec<StoredArray>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(invalid("safetensors are mapped into memory, so they cannot come from a pipe"));
    }
    let file = Arc::new(MappedFile::new(file, path));
    let whole = file.map(0, usize::try_from(metadata.len()).map_err(invalid)?)?;
    let (table_bytes, table) = SafeTensors::read_metadata(&whole).map_err(|error| match error {
        SafeTensorError::MetadataIncompleteBuffer | SafeTensorError::InvalidHeaderLength => {
            invalid("the file has not the length that its table says; it may have been cut short")
        }
        _ => invalid(format!("the table of arrays is damaged: {error}")),
    })?;
    let mut entries = Vec::from_iter(table.tensors());
    // The order in the file depends on the types. This is the one in which JAX flattens a dictionary.
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let checkpoint: Arc<Path> = path.into();
    let array = |(key, entry): (String, &safetensors::tensor::TensorInfo)| {
        let unsupported = || invalid(format!("`{key}` has the type {:?}, which is not supported", entry.dtype));
        let shape = ArrayShape::try_new(element_type(entry.dtype).ok_or_else(unsupported)?, &entry.shape);
        let contents = Contents::Mapped { file: file.clone(), offset: (8 + table_bytes + entry.data_offsets.0) as u64 };
        let mut array = StoredArray::new(shape.map_err(invalid)?, contents).within(path, key);
        array.checkpoint = Some(checkpoint.clone());
        Ok(array)
    };
    entries.into_iter().map(array).collect()
}

fn element_type(dtype: Dtype) -> Option<ElementType> {
    match dtype {
        Dtype::BOOL => Some(ElementType::Pred),
        Dtype::F8_E4M3 => Some(ElementType::F8E4M3FN),
        Dtype::F8_E8M0 => Some(ElementType::F8E8M0FNU),
        // The others differ only in spelling, as `I32` from `s32`. Packed types have no such twin.
        _ => ElementType::from_name(&format!("{dtype:?}").replace('I', "s").replace('_', "").to_lowercase()),
    }
}
