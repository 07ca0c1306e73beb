//! Keeping users' names text, wherever they are written.

use std::fmt::{self, Display, Write};

/// With control characters, and those that XML forbids, spelled out.
pub(super) fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// At most `most` characters, and an ellipsis if there were more.
pub(super) fn shortened(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A DOT string with these lines. Graphviz reads both escapes and entities there.
pub(super) struct DotLabel<'a>(pub(super) &'a [&'a str]);

impl Display for DotLabel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |line: &&str| {
            let line = one_line(&shortened(line, 200));
            line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
        };
        write!(f, "\"{}\"", Vec::from_iter(self.0.iter().map(escape)).join(r"\n"))
    }
}

/// A count and its noun, such as "1 task" or "100,000 tasks".
pub(super) struct Count(pub(super) usize, pub(super) &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.0.to_string();
        for (index, digit) in digits.char_indices() {
            if index > 0 && (digits.len() - index).is_multiple_of(3) {
                f.write_char(',')?;
            }
            f.write_char(digit)?;
        }
        write!(f, " {}{}", self.1, if self.0 == 1 { "" } else { "s" })
    }
}
