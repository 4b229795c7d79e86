//! Derives a blocking function from an `async` one, so that an algorithm is written once.
//!
//! A future keeps its variables in memory and copies them about, which takes longer than a cache line does to cross a
//! host. A plain function keeps them in registers.

use proc_macro::{Delimiter, Group, Ident, TokenStream, TokenTree};

/// Adds to `async fn name` a plain `fn name_blocking`, in which each `other(..).await` is `other_blocking(..)`.
#[proc_macro_attribute]
pub fn also_blocking(_: TokenStream, function: TokenStream) -> TokenStream {
    TokenStream::from_iter([function.clone(), blocking(function)])
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

fn renamed(name: &Ident) -> TokenTree {
    Ident::new(&format!("{name}_blocking"), name.span()).into()
}

fn blocking(stream: TokenStream) -> TokenStream {
    let mut tokens = Vec::new();
    for token in stream {
        tokens.push(match token {
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), blocking(group.stream()));
                inner.set_span(group.span());
                inner.into()
            }
            other => other,
        });
        let (count, replacement) = match &tokens[..] {
            [.., first, second, TokenTree::Ident(name)]
                if is_word(first, "async") && is_word(second, "fn") =>
            {
                (3, [second.clone(), renamed(name)])
            }
            [.., TokenTree::Ident(name), TokenTree::Group(arguments), _, last]
                if arguments.delimiter() == Delimiter::Parenthesis && is_word(last, "await") =>
            {
                (4, [renamed(name), arguments.clone().into()])
            }
            _ => continue,
        };
        tokens.splice(tokens.len() - count.., replacement);
    }
    TokenStream::from_iter(tokens)
}
