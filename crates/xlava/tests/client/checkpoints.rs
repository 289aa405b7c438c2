//! Checkpoints as people have them: with prefixes, in shards, misspelt, and for programs without names.

use std::fs;
use std::path::Path;

use xlava::arrays::{self, Input, StoredArray};
use xlava::program::Parameter;
use xlava::{ArrayShape, Code, ElementType, Literal, Shape, Signature};

/// A name and, after a colon, a length other than one.
fn split(entry: &str) -> (&str, usize) {
    entry.split_once(':').map_or((entry, 1), |(name, length)| (name, length.parse().unwrap()))
}

/// Writes a safetensors file in which each array is filled with its position in `keys`.
fn save(path: &Path, keys: &str) {
    let (mut table, mut data) = (serde_json::Map::new(), Vec::new());
    for (position, (key, length)) in keys.split(' ').map(split).enumerate() {
        let offsets = [data.len(), data.len() + length];
        table.insert(key.into(), serde_json::json!({"dtype": "U8", "shape": [length], "data_offsets": offsets}));
        data.resize(offsets[1], position as u8);
    }
    let table = serde_json::to_vec(&table).unwrap();
    fs::write(path, [&(table.len() as u64).to_le_bytes()[..], &table, &data].concat()).unwrap();
}

fn checkpoint(keys: &str) -> Vec<StoredArray> {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(file.path(), keys);
    arrays::read(file.path()).unwrap()
}

/// As an `.npy` file holds it.
fn nameless(length: usize) -> Vec<StoredArray> {
    vec![Literal::zeros(ArrayShape::new(ElementType::U8, [length])).into()]
}

/// As an `.npz` file holds them.
fn archive(keys: &str) -> Vec<StoredArray> {
    keys.split(' ').map(split).map(|(key, length)| nameless(length).remove(0).with_key(key)).collect()
}

/// The key of the array that each parameter gets: `*` for one without a key, and `-` for none.
fn assigned(parameters: &str, files: &[Vec<StoredArray>]) -> Result<String, String> {
    let parameter = |(name, length)| Parameter::new(name, Shape::array(ElementType::U8, [length]));
    let inputs = Input::all(&Signature::new(parameters.split(' ').map(split).map(parameter), Shape::Token));
    let stored = files.concat();
    let assigned = arrays::assign(&inputs, &stored).map_err(|error| error.to_string())?;
    Ok(Vec::from_iter(assigned.iter().map(|array| array.map_or("-", |it| it.key().unwrap_or("*")))).join(" "))
}

#[track_caller]
fn assert_refused(parameters: &str, files: &[Vec<StoredArray>], parts: &[&str]) {
    let message = assigned(parameters, files).unwrap_err();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// `pattern` for each layer, with its number in place of `#`.
fn layers(count: usize, pattern: &str) -> String {
    Vec::from_iter((0..count).map(|layer| pattern.replace('#', &layer.to_string()))).join(" ")
}

#[test]
fn keys_may_have_a_common_prefix() {
    for prefix in ["model.", "base_model.model.", "_orig_mod/"] {
        let keys = layers(12, &format!("{prefix}layers.#.k {prefix}layers.#.q"));
        for parameters in
            ["p['layers'][#]['k'] p['layers'][#]['q']", "state_params_layers_#_k.1 state_params_layers_#_q.1"]
        {
            for file in [checkpoint(&keys), archive(&keys)] {
                assert_eq!(assigned(&(layers(12, parameters) + " x"), &[file]).unwrap(), format!("{keys} -"));
            }
        }
    }
    let llama = checkpoint("lm_head.weight model.embed.weight model.norm.weight model.rotary.table");
    let found = assigned("p_norm_weight p_lm_head_weight p_embed_weight x", &[llama, nameless(1)]);
    assert_eq!(found.unwrap(), "model.norm.weight lm_head.weight model.embed.weight *");
}

#[test]
fn a_prefix_never_brings_in_another_layer_or_a_copy() {
    assert_refused("p_l_0_b p_l_1_b", &[checkpoint("l.0.b l.2.b")], &["`p_l_1_b`", "`l.2.b`"]);
    assert_refused("p_b p_w", &[checkpoint("w mu.b mu.w")], &["`p_b`", "`mu.b`"]);
    assert_refused("p_dec_w p_enc_w", &[checkpoint("model.enc.w model.dek.w")], &["`p_dec_w`", "`model.dek.w`"]);
    assert_refused("p_b p_w", &[checkpoint("ema.b ema.w model.b model.w")], &["`ema.b`", "`model.w`"]);
    assert_eq!(assigned("u v mask", &[checkpoint("u v attention.mask")]).unwrap(), "u v -");
}

#[test]
fn a_missing_weight_gives_its_place_to_no_other_array() {
    let parameters = "p_bias p_scale x";
    assert_refused(parameters, &[checkpoint("scale"), nameless(1)], &["`p_bias`", "would take its place"]);
    assert_refused(parameters, &[checkpoint("model.scale"), nameless(1)], &["`p_bias`", "would take its place"]);
    assert_refused(parameters, &[archive("scale step"), nameless(1)], &["`p_bias`", "`step`"]);
    // It may still be given outright, or be left to the caller.
    assert_eq!(assigned(parameters, &[checkpoint("scale"), nameless(1), nameless(1)]).unwrap(), "* scale *");
    assert_eq!(assigned("p_bias:2 p_scale x", &[checkpoint("scale"), nameless(2)]).unwrap(), "* scale -");
    assert_eq!(assigned(parameters, &[checkpoint("scale momentum.scale")]).unwrap(), "- scale -");
}

#[test]
fn a_misspelt_weight_is_named_with_the_nearest_parameter() {
    let nearest = |name| format!("`bais` matches no name; the nearest is parameter 1 (`{name}`)");
    assert_refused("x p_bias p_scale", &[checkpoint("bais scale")], &[&nearest("p_bias")]);
    assert_refused("x bias scale", &[checkpoint("bais scale")], &[&nearest("bias")]);
    assert_refused("x bias scale", &[archive("bais scale"), nameless(1)], &[&nearest("bias")]);
}

#[test]
fn the_text_order_of_keys_does_not_decide_between_equal_shapes() {
    assert_refused("first second", &[checkpoint("w b")], &["`b` and `w`", "have one shape", "the nearest is"]);
    assert_refused(&layers(11, "arg#"), &[checkpoint(&layers(11, "l.#.b"))], &["`l.10.b`", "`l.2.b`", "name the"]);
}

#[test]
fn an_order_that_is_sure_is_taken() {
    assert_eq!(assigned("arg0:2 arg1:3", &[checkpoint("w:3 b:2")]).unwrap(), "b w");
    assert_eq!(assigned("p_b:2 p_kernel:3", &[checkpoint("fc.bias:2 fc.kernel:3")]).unwrap(), "fc.bias fc.kernel");
    assert_eq!(assigned("arg0 arg1", &[checkpoint("w"), checkpoint("b")]).unwrap(), "w b");
    assert_eq!(assigned("arg0 arg1", &[archive("w b")]).unwrap(), "w b");
    let few = checkpoint(&layers(10, "l.#.b l.#.w:2"));
    assert_eq!(assigned(&layers(10, "a# b#:2"), &[few]).unwrap(), layers(10, "l.#.b l.#.w"));

    // The shape of the last layer tells a list from a dictionary.
    let many = || [checkpoint("l.1 l.2 l.10:3")];
    assert_eq!(assigned("a b c:3", &many()).unwrap(), "l.1 l.2 l.10");
    assert_eq!(assigned("a b:3 c", &many()).unwrap(), "l.1 l.10 l.2");

    let mut reordered = checkpoint("b w");
    reordered.reverse();
    assert_eq!(assigned("arg0 arg1", &[reordered]).unwrap(), "w b");
}

const INDEX: &str = "model.safetensors.index.json";

/// A folder with two shards and an index that has this `weight_map`.
fn sharded(weight_map: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join("one.safetensors"), "c stale a");
    save(&folder.path().join("two.safetensors"), "stale b");
    let index = format!("\u{feff}{{\r\n\"metadata\": {{}},\r\n\"weight_map\": {{{weight_map}}}}}");
    fs::write(folder.path().join(INDEX), index).unwrap();
    folder
}

fn contents(path: &Path) -> String {
    let shown = |array: &StoredArray| format!("{}={}", array.key().unwrap(), array.load().unwrap().bits(0));
    Vec::from_iter(arrays::read(path).unwrap().iter().map(shown)).join(" ")
}

#[test]
fn a_folder_or_its_index_reads_as_one_file() {
    let folder = sharded(r#""c": "one.safetensors", "b": "two.safetensors", "a": "one.safetensors""#);
    assert_eq!([contents(folder.path()), contents(&folder.path().join(INDEX))], ["a=2 b=1 c=0"; 2]);
    assert_refused("x y z", &[arrays::read(folder.path()).unwrap()], &["`a` and `b`"]);

    for name in ["model.safetensors", "adapter_model.safetensors"] {
        let folder = tempfile::tempdir().unwrap();
        save(&folder.path().join(name), "w b");
        fs::write(folder.path().join("config.json"), "{}").unwrap();
        assert_eq!(contents(folder.path()), "b=1 w=0");
    }
}

#[test]
fn what_is_wrong_with_a_folder_is_named() {
    let refusal = |path: &Path, code, words: &str| {
        let error = arrays::read(path).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(words), "{error}");
    };
    refusal(sharded(r#""a": "three.safetensors""#).path(), Code::NotFound, "three.safetensors");
    refusal(
        sharded(r#""a": "two.safetensors""#).path(),
        Code::InvalidArgument,
        "`a` in two.safetensors, which does not",
    );
    refusal(sharded(r#""a": "../one.safetensors""#).path(), Code::InvalidArgument, "not a file in its folder");
    refusal(sharded(r#""a": "#).path(), Code::InvalidArgument, "line 3");
    let folder = sharded("");
    fs::remove_file(folder.path().join(INDEX)).unwrap();
    refusal(folder.path(), Code::InvalidArgument, "one.safetensors, two.safetensors, and no index");

    for (name, text, words) in [
        ("config.json", "{}", "has no model.safetensors"),
        ("pytorch_model.bin", "", "PyTorch pickle"),
        (INDEX, "{}", "no `weight_map`"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        refusal(folder.path(), Code::InvalidArgument, words);
    }
}
