//! Programs that outlive their client.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use xlava::{Client, ClientOptions, DiskCache, Literal, Schedules};

fn options(folder: &Path) -> ClientOptions {
    ClientOptions::default().disk_cache(DiskCache::new(folder).least_time(Duration::ZERO))
}

/// Checks a new client's result, and returns whether its program came from disk.
fn is_hit(options: ClientOptions, term: i32) -> bool {
    let client = Client::with_options(&options).unwrap();
    let text = format!("ENTRY main {{ x = s32[] parameter(0)  c = s32[] constant({term})  ROOT y = add(x, c) }}");
    let results = client.run(&client.compile_text(&text).unwrap(), [&Literal::scalar(10)]).unwrap();
    assert_eq!(results, [Literal::scalar(10 + term)]);
    let info = client.cache_info();
    assert_eq!(info.compile_time.is_zero(), info.disk_hits == 1);
    info.disk_hits == 1
}

#[test]
fn only_the_same_module_target_and_options_hit() {
    let folder = tempfile::tempdir().unwrap();
    let usual = || options(folder.path()).schedules(Schedules::Gpu);
    let mut plain = xlava::compiler::Options::default();
    plain.optimize = false;
    let cases = || {
        [(usual(), 1), (usual(), 2), (usual().schedules(Schedules::Software), 1), (usual().compiler(plain.clone()), 1)]
    };
    assert_eq!(cases().map(|(options, term)| is_hit(options, term)), [false; 4]);
    assert_eq!(cases().map(|(options, term)| is_hit(options, term)), [true; 4]);
    assert!(!is_hit(usual().disk_cache(None), 1));
}

#[test]
fn progress_tells_of_compiling_only_when_it_happens() {
    let (folder, (note, notes)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let options = options(folder.path()).on_progress(move |progress| note.send(progress.to_string()).unwrap());
    assert_eq!([is_hit(options.clone(), 1), is_hit(options, 1)], [false, true]);
    let loading = "loading module: 1 of 1 kernels";
    assert_eq!(Vec::from_iter(notes), ["compiling module", loading, loading]);
}

/// The superuser can write there all the same, so a folder that cannot exist stands in too.
#[test]
fn a_folder_that_cannot_be_written_still_serves_and_fails_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert!(!is_hit(options(folder.path()), 1));
    let entries = Vec::from_iter(folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let writable = folder.path().metadata().unwrap().permissions();
    for path in entries.iter().map(|entry| entry.as_path()).chain([folder.path()]) {
        let mut permissions = path.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        std::fs::set_permissions(path, permissions).unwrap();
    }
    assert_eq!([1, 2].map(|term| is_hit(options(folder.path()), term)), [true, false]);
    assert_eq!([1, 1].map(|term| is_hit(options(&entries[0].join("beneath a file")), term)), [false; 2]);
    std::fs::set_permissions(folder.path(), writable).unwrap();
}
