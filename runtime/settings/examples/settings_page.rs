//! Prints docs/settings.md.

fn main() {
    print!("{}", weft_settings::page());
}
