//! Array files. Those that are read come from NumPy, by way of `arrays/make.py`.

use std::path::{Path, PathBuf};

use xlava::{ArrayShape, Code, ElementType, Literal, arrays};

use crate::vector;

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arrays").join(name)
}

fn read_bytes(bytes: &[u8]) -> xlava::Result<Vec<arrays::StoredArray>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("données 配列");
    std::fs::write(&path, bytes).unwrap();
    arrays::read(path)
}

fn archive_of(name: &str, contents: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut archive, contents).unwrap();
    archive.finish().unwrap().into_inner()
}

fn pair(element_type: ElementType) -> ArrayShape {
    ArrayShape::new(element_type, [2])
}

#[test]
fn every_order_and_version_gives_the_same_array() {
    let expected = Literal::from_slice([2, 3, 4], &Vec::from_iter((0..24u8).map(f32::from))).unwrap();
    let named = arrays::read(fixture("named.npz")).unwrap();
    let version3 = std::fs::read(fixture("version3.npy")).unwrap();
    // Version 2 differs only in the encoding of the header.
    let version2 = read_bytes(&[&version3[..6], &[2], &version3[7..]].concat()).unwrap();
    for array in named[..3].iter().chain(&version2).chain(&read_bytes(&version3).unwrap()) {
        assert_eq!(array.load().unwrap(), expected, "{array}");
    }
    let shown = |position: usize| format!("{:?}", named[position].load().unwrap());
    assert_eq!([3, 9, 10].map(shown), ["c64[1] {(1.0, 2.0)}", "pred[] {1}", "u16[0,3] {}"]);
}

#[test]
fn arr_10_comes_after_arr_9() {
    let numbered = arrays::read(fixture("numbered.npz")).unwrap();
    assert!(numbered.iter().map(|array| array.load().unwrap().bits(0)).eq(0..11));
}

#[test]
fn raw_bytes_take_the_type_that_the_program_gives() {
    let named = arrays::read(fixture("named.npz")).unwrap();
    let read = |position: usize, element_type| named[position].to_literal(&pair(element_type));
    let values = |array: Literal| [0, 1].map(|index| array.to_f64(index));
    assert_eq!(values(read(6, ElementType::BF16).unwrap()), [1.5, -2.0]);
    assert_eq!(values(read(7, ElementType::F8E5M2).unwrap()), [1.5, -2.0]);
    assert_eq!(values(read(8, ElementType::S4).unwrap()), [7.0, -8.0]);
    assert!(
        read(6, ElementType::U16).is_err() && read(6, ElementType::F16).is_err() && read(6, ElementType::S4).is_err()
    );
}

#[test]
fn numpy_defaults_are_explained_and_convert_on_request() {
    let named = arrays::read(fixture("named.npz")).unwrap();
    let (double, long) = (&named[4], &named[5]);
    let convert = |array: &arrays::StoredArray, to| array.clone().convertible().to_literal(&pair(to));
    let message = double.to_literal(&pair(ElementType::F32)).unwrap_err().to_string();
    assert!(message.starts_with("expected f32[2], but `double` in ") && message.contains("NumPy makes float64"));
    assert_eq!(convert(double, ElementType::F32).unwrap(), vector(&[0.1, f32::INFINITY]));
    assert!(convert(long, ElementType::S32).unwrap_err().to_string().contains("holds 1099511627776"));
    assert!(convert(double, ElementType::S32).is_err());
    assert_eq!(convert(long, ElementType::F32).unwrap(), vector(&[-3.0, 2f32.powi(40)]));
    assert!(convert(long, ElementType::F16).unwrap_err().to_string().contains("holds 1099511627776"));
    let odd = arrays::StoredArray::from(vector(&[0, (1 << 24) + 1]));
    assert!(convert(&odd, ElementType::F32).unwrap_err().to_string().contains("holds 16777217"));
}

#[test]
fn pickles_and_structured_arrays_are_refused() {
    for (name, message) in [("objects.npy", "pickled"), ("structured.npy", "structured"), ("make.py", "is not an .npy")]
    {
        let error = arrays::read(fixture(name)).unwrap_err();
        assert!(error.to_string().contains(message) && error.code() == Code::InvalidArgument, "{error}");
    }
    assert_eq!(arrays::read(fixture("absent.npy")).unwrap_err().code(), Code::NotFound);
    let (pickle, objects) = (b"\x80\x04K\x01.", std::fs::read(fixture("objects.npy")).unwrap());
    for file in [pickle.to_vec(), archive_of("model/data.pkl", pickle), archive_of("x.npy", &objects)] {
        assert!(read_bytes(&file).unwrap_err().to_string().contains("never loaded"));
    }
}

#[test]
fn a_key_can_be_in_any_script() {
    let archive = archive_of("größe.npy", &std::fs::read(fixture("version3.npy")).unwrap());
    assert_eq!(read_bytes(&archive).unwrap()[0].key(), Some("größe"));
}

#[test]
fn an_archive_is_never_unpacked_beyond_the_limit_or_the_sizes_that_it_states() {
    let stating = |size: u32| {
        let mut archive = std::fs::read(fixture("named.npz")).unwrap();
        let records = Vec::from_iter((0..archive.len()).filter(|&at| archive[at..].starts_with(b"PK\x01\x02")));
        records.iter().for_each(|at| archive[at + 24..at + 28].copy_from_slice(&size.to_le_bytes()));
        read_bytes(&archive).unwrap_err().to_string()
    };
    // There are eleven entries.
    assert!(stating(3 << 29).contains("unpacks to more than 16 GiB"));
    let understated = stating(150);
    assert!(understated.contains("`plain`"), "{understated}");
}

#[test]
fn a_damaged_file_is_an_error_or_reads_the_same() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let path = folder.path().join("damaged");
    let [archive, single] = ["named.npz", "version3.npy"].map(|name| std::fs::read(fixture(name)).unwrap());
    let literals = |path: &Path| Some(Vec::from_iter(arrays::read(path).ok()?.iter().map(|it| it.load().unwrap())));
    let whole = literals(&fixture("named.npz")).unwrap();
    for _ in 0..300 {
        let intact = if rng.bool() { &archive } else { &single };
        std::fs::write(&path, &intact[..rng.usize(..intact.len())]).unwrap();
        assert_eq!(literals(&path), None);

        let mut flipped = archive.clone();
        flipped[rng.usize(..archive.len())] ^= 1 << rng.u8(..8);
        std::fs::write(&path, flipped).unwrap();
        assert!(literals(&path).is_none_or(|read| read == whole));
    }
}

#[test]
fn every_type_survives_writing() {
    let folder = tempfile::tempdir().unwrap();
    let array =
        |&element_type| Literal::from_bits(ArrayShape::new(element_type, [3, 1]), |index| index as u128 * 0x3f1);
    let written: Vec<_> = ElementType::ALL.iter().map(array).collect();
    arrays::write_npz(folder.path().join("all.npz"), &written).unwrap();
    let read = arrays::read(folder.path().join("all.npz")).unwrap();
    assert_eq!(Vec::from_iter(read.iter().zip(&written).map(|(a, b)| a.to_literal(b.shape()).unwrap())), written);
}

#[test]
fn a_failed_write_leaves_things_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("results.npz");
    std::fs::write(&path, "before").unwrap();
    let fail = |file: &mut std::fs::File| {
        std::io::Write::write_all(file, b"half")?;
        Err(std::io::ErrorKind::StorageFull.into())
    };
    assert_eq!(arrays::write_whole(&path, fail).unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "before");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn safetensors_come_by_name_in_their_own_types() {
    let shown = |array: &arrays::StoredArray| format!("{} {:?}", array.key().unwrap(), array.load().unwrap());
    let expected = [
        "dense.bias f32[2] {0.5, -0.5}",
        "dense.kernel f32[3,2] {0.0, 1.0, 2.0, 3.0, 4.0, 5.0}",
        "empty s16[0,3] {}",
        "flags pred[2] {1, 0}",
        "half bf16[2] {1.5, -2.0}",
        "quarter f8e4m3fn[2] {1.5, -2.0}",
        "step s64[] {7}",
    ];
    assert_eq!(Vec::from_iter(arrays::read(fixture("weights.safetensors")).unwrap().iter().map(shown)), expected);
}

#[test]
fn damaged_safetensors_are_refused_even_after_they_were_opened() {
    let folder = tempfile::tempdir().unwrap();
    let (path, intact) = (folder.path().join("damaged"), std::fs::read(fixture("weights.safetensors")).unwrap());
    for at in 0..intact.len() {
        std::fs::write(&path, [&intact[..at], b"9", &intact[at + 1..]].concat()).unwrap();
        arrays::read(&path).into_iter().flatten().for_each(|array| drop(array.load().unwrap()));
        std::fs::write(&path, &intact[..at]).unwrap();
        assert_eq!(arrays::read(&path).unwrap_err().code(), Code::InvalidArgument);
    }
    std::fs::write(&path, &intact).unwrap();
    let opened = arrays::read(&path).unwrap();
    std::fs::write(&path, "").unwrap();
    assert!(opened[0].load().unwrap_err().to_string().contains("cut short after it was opened"));
}
