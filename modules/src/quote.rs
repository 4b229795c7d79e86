//! Each function writes any text as one literal of its language, with nothing left to evaluate.

pub fn lua(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '"' => format!("\\{c}"),
        '\n' => "\\n".into(),
        c if c.is_ascii_control() => format!("\\{:03}", c as u8),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Braces are escaped too, so the literal can stand inside a procedure's body.
pub fn tcl(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '"' | '$' | '[' | ']' | '{' | '}' => format!("\\{c}"),
        '\n' => "\\n".into(),
        c if c.is_ascii_control() => format!("\\{:03o}", c as u8),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Quotes only where a reader could not paste the text as it is.
pub fn sh(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:,@".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Writes `text` as a literal of csh. In csh, history expansion and line ends act even inside single quotes.
pub fn csh(text: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '!' | '\\' => format!("'\\{c}'"),
        '\n' => "\\\n".into(),
        c => c.into(),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    /// Has the real interpreter print 300 awkward texts, each followed by a line `END`.
    fn survives(interpreter: &[&str], print: impl Fn(&str) -> String) {
        let mut runner = TestRunner::deterministic();
        let strategy = r#"[\]\[{}()$!`'"\\\n\t #;*?~=%a0é]{0,12}"#;
        let texts: Vec<String> =
            (0..300).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
        let script: String = texts.iter().map(|text| print(text) + "\n" + &print("END") + "\n").collect();
        let mut child = Command::new(interpreter[0])
            .args(&interpreter[1..])
            .env("LC_ALL", "C.UTF-8")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(printed.split_terminator("\nEND\n").collect::<Vec<_>>(), texts);
    }

    #[test]
    fn lua_reads_back_any_text() {
        survives(&["lua5.3", "-"], |text| format!("print({})", super::lua(text)));
    }

    #[test]
    fn tcl_reads_back_any_text_even_inside_braces() {
        survives(&["tclsh"], |text| format!("if 1 {{ puts stdout {} }}", super::tcl(text)));
    }

    #[test]
    fn sh_reads_back_any_text() {
        survives(&["sh"], |text| format!("printf '%s\\n' {}", super::sh(text)));
    }

    #[test]
    fn csh_reads_back_any_text() {
        survives(&["tcsh", "-f"], |text| format!("setenv TEXT {}; printenv TEXT", super::csh(text)));
    }
}
