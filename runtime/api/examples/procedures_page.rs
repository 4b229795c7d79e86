//! Prints docs/procedures.md.

fn main() {
    print!("{}", weft_api::procedures_page());
}
