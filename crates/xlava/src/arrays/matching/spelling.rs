//! How near a key comes to an input's name.

/// A key is taken for a typo if it has at most one wrong letter in this many,
const LETTERS_FOR_EACH_EDIT: usize = 4;
/// and no more wrong letters than this.
const MAX_EDITS: usize = 2;

/// The edit distance over as many last words as the shorter name has. Punctuation and case do not count.
pub(super) fn distance(key: &[String], path: &[String]) -> usize {
    let count = key.len().min(path.len());
    let [key, path] = [key, path].map(|words| words[words.len() - count..].concat().to_lowercase());
    strsim::osa_distance(&key, &path)
}

/// Whether the key is the whole of the input's name but for a slip. Other digits make another name.
pub(super) fn is_typo(key: &[String], path: &[String]) -> bool {
    let [key, name] = [key, path].map(|words| words.concat().to_lowercase());
    let [key_digits, name_digits] = [&key, &name].map(|text| text.replace(|c: char| !c.is_ascii_digit(), ""));
    let allowed = MAX_EDITS.min(name.len() / LETTERS_FOR_EACH_EDIT);
    key_digits == name_digits && strsim::osa_distance(&key, &name) <= allowed
}
