use super::*;
use crate::support::{install, scratch};

fn tune(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.weft(&["tune", "--rounds", "1", "--ranks", "2", "--json", "--prefix"]);
    command.arg(&install().root).args(arguments);
    command
}

#[test]
fn each_value_is_timed_and_the_winners_become_the_sites_defaults() {
    // No message of the experiment is then sent at once, or in pieces of a sensible size.
    let before = "# ours\n[stack.weft.env]\nWEFT_SHM_EAGER_LIMIT = '1k'\nWEFT_SHM_PIECE_SIZE = '1k'\n";
    let scratch = scratch();
    let path = scratch.write("weft.toml", before);
    let report = tune(&scratch, &[]).succeeds().json();
    let (settings, config) =
        (report["settings"].as_array().unwrap(), weft::config::Config::load(Some(&path)).unwrap());
    assert_eq!(column(settings, "before"), ["1k", "1k", "auto", "4k"]);
    let timed = settings.iter().map(|setting| setting["timings"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(timed), [3, 5, 3, 0]);
    for setting in settings {
        let written = config.stack["weft"].env.get(setting["name"].as_str().unwrap());
        assert_eq!(
            written.map_or(setting["before"].clone(), |value| value.as_str().into()),
            setting["chosen"]
        );
    }
    assert!(weft::files::read_text(&path).unwrap().starts_with("# ours\n"));
}

#[test]
fn what_cannot_be_tuned_is_refused_before_any_measuring() {
    let scratch = scratch();
    tune(&scratch, &[]).exits(2).says("cannot read weft.toml");
    scratch.write("weft.toml", "[stack.weft-other]\n");
    tune(&scratch, &[]).exits(2).says("there is no stack weft");
    tune(&scratch, &["--variant", "nothing"]).exits(2).says("no variant nothing");
}
