//! The wrapper's arguments and files. An input is a file's text, then arguments, each after a NUL.
#![no_main]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use weft_fuzz::{FILE, within_memory, write_file};
use weft_wrapper::{Arguments, Config, Intent, Language, quoting};

/// Words reach the compiler in their order, and mean the same in a response file.
fn read_arguments(words: &[OsString], language: Language) {
    let Ok(mut arguments) = Arguments::parse(words.to_vec(), language) else { return };
    let kept = [&arguments.options[..], &arguments.after_options].concat();
    let mut given = words.iter();
    assert!(kept.iter().all(|word| given.any(|other| other == word)));
    let has_own = arguments.query.is_some() || arguments.compiler.is_some() || arguments.no_rpath;
    assert_eq!(kept.len() < words.len(), has_own);

    if !kept.iter().any(|word| word.as_bytes().starts_with(b"@")) {
        let escaped =
            |word: &OsString| Vec::from_iter(word.as_bytes().iter().flat_map(|byte| [b'\\', *byte]));
        write_file(&Vec::from_iter(kept.iter().flat_map(|word| [&escaped(word)[..], b"''\n"].concat())));
        let moved = Arguments::parse(vec![format!("@{FILE}").into()], language).unwrap();
        let meaning =
            |it: &Intent| (it.needs(), it.files.clone(), it.links_statically, it.chooses_dynamic_tags);
        assert_eq!(meaning(&moved.intent), meaning(&arguments.intent));
    }
    arguments.read_again_for_nvcc();
}

/// A shell reads back what a query prints.
fn quote(words: &[OsString]) {
    let read = shlex::bytes::split(&quoting::join(words)).unwrap();
    assert!(read.iter().map(|word| OsStr::from_bytes(word)).eq(words));
}

fn read_config(text: &str) {
    let Ok(config) = text.parse::<Config>() else { return };
    assert_eq!(config.render().unwrap().parse(), Ok(config));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // With no slash, a word can name no file but ours.
    if input.contains(&b'/') {
        return;
    }
    let mut parts = input.split(|byte| *byte == 0);
    let file = parts.next().unwrap();
    write_file(file);
    let words: Vec<OsString> = parts.map(|word| OsStr::from_bytes(word).into()).collect();
    let languages = [Language::C, Language::Cxx, Language::Fortran, Language::Cuda, Language::Java];
    // The words may name the file a thousand times.
    within_memory(128, || {
        read_arguments(&words, languages[words.len() % languages.len()]);
        quote(&words);
        read_config(&String::from_utf8_lossy(file));
    });
});
