//! Finds the function that a line of Rust, C or C++ lies in, from the text of its file.

use super::tokens::{self, Token, Token::*};

/// These take parentheses in a C or C++ declaration, and are not its name.
const SPECIFIERS: [&str; 9] =
    ["__attribute__", "__declspec", "alignas", "_Alignas", "_Atomic", "decltype", "explicit", "noexcept", "requires"];

/// A function, or what holds code outside of any: a variable with its initialiser, or a macro.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub is_function: bool,
    /// The indices of the line with its name, and of its last line.
    pub first: usize,
    last: usize,
}

pub struct Definitions(Vec<Definition>);

/// The tokens since the last statement or block, each with its line.
type Header<'a> = Vec<(usize, Token<'a>)>;

#[derive(Clone, Default)]
struct Block<'a> {
    /// It holds statements or values, where a file, a namespace or a class holds declarations.
    is_code: bool,
    defines: Option<Definition>,
    header: Header<'a>,
}

impl Definitions {
    pub fn of(source: &str, is_rust: bool) -> Self {
        let (mut found, mut blocks, mut at_conditions) = (Vec::new(), vec![Block::default()], Vec::new());
        for (line, token) in tokens::of(source, is_rust) {
            let is_nested = blocks.len() > 1;
            let block = blocks.last_mut().expect("the file's own block is never closed");
            match token {
                // The branches of an `#if` may each open the same block.
                Directive("if" | "ifdef" | "ifndef") => at_conditions.push(blocks.clone()),
                Directive("else" | "elif") => blocks = at_conditions.last().cloned().unwrap_or(blocks),
                Directive("endif") => drop(at_conditions.pop()),
                Directive(_) => {}
                Sign("{") => {
                    let inner = block.open(is_rust);
                    blocks.push(inner);
                }
                Sign("}") if is_nested => {
                    let defined = blocks.pop().and_then(|block| block.defines);
                    found.extend(defined.map(|defined| Definition { last: line, ..defined }));
                }
                Sign(";") if !is_in_brackets(&block.header) => {
                    let header = std::mem::take(&mut block.header);
                    let defined = if block.is_code { None } else { definition_in(&header, is_rust) };
                    found.extend(defined.map(|defined| Definition { is_function: false, last: line, ..defined }));
                }
                _ => block.header.push((line, token)),
            }
        }
        found.extend(blocks.into_iter().filter_map(|block| block.defines));
        Self(found)
    }

    /// The innermost function, if there is one. A closure or a lambda counts as part of what holds it.
    pub fn around(&self, line: usize) -> Option<&Definition> {
        let around = self.0.iter().rev().filter(|defined| (defined.first..=defined.last).contains(&line));
        around.max_by_key(|defined| (defined.is_function, defined.first))
    }
}

impl Block<'_> {
    /// The block that a brace opens in this one.
    fn open(&mut self, is_rust: bool) -> Self {
        let outer = outermost(&self.header, is_rust);
        let has = |words: &[&str]| outer.iter().any(|(_, token)| matches!(token, Word(word) if words.contains(word)));
        let last = outer.last().map(|(_, token)| *token);
        // As in `Queue() : head{0}, tail{0} {`.
        let has_initialisers =
            outer.windows(2).any(|pair| matches!(pair, [(_, Sign("(") | Word("noexcept")), (_, Sign(":"))]));
        let starts_a_member = !is_rust && has_initialisers && matches!(last, Some(Word(_)));
        if starts_a_member || is_in_brackets(&self.header) {
            self.header.push((0, Text("")));
            return Self { is_code: true, ..Self::default() };
        }
        let defines = definition_in(&self.header, is_rust);
        let is_plain_function = defines.as_ref().is_some_and(|it| it.is_function && !is_a_macro(&it.name));
        let is_a_type = has(&["class", "struct", "union"]) && !is_plain_function && last != Some(Sign("="));
        let holds_declarations = match is_rust {
            true => defines.is_none() && !self.is_code,
            false => has(&["namespace"]) || is_a_type || matches!(outer[..], [.., (_, Word("extern")), (_, Text(_))]),
        };
        self.header.clear();
        let counts = !holds_declarations && (is_rust || !self.is_code);
        Self { is_code: !holds_declarations, defines: defines.filter(|_| counts), header: Header::new() }
    }
}

fn depth_after(depth: usize, token: Token) -> usize {
    match token {
        Sign("(" | "[") => depth + 1,
        Sign(")" | "]") => depth.saturating_sub(1),
        _ => depth,
    }
}

fn is_in_brackets(header: &Header) -> bool {
    header.iter().fold(0, |depth, (_, token)| depth_after(depth, *token)) > 0
}

/// The tokens outside all brackets, and each bracket that opens. In C++, a template's arguments are left out too.
fn outermost<'a>(header: &Header<'a>, is_rust: bool) -> Header<'a> {
    let (mut outer, mut depth, mut angles) = (Header::new(), 0, 0);
    for &(line, token) in header {
        let follows_a_name = matches!(outer.last(), Some((_, Word(name))) if *name != "operator");
        match token {
            _ if depth > 0 => {}
            Sign("<") if !is_rust && follows_a_name => angles += 1,
            Sign(">") if angles > 0 => angles -= 1,
            _ if angles == 0 => outer.push((line, token)),
            _ => {}
        }
        depth = depth_after(depth, token);
    }
    outer
}

fn definition_in(header: &Header, is_rust: bool) -> Option<Definition> {
    let outer = outermost(header, is_rust);
    let (first, name, is_function) = if is_rust { in_rust(&outer) } else { in_cxx(&outer, header) }?;
    Some(Definition { name, is_function, first, last: usize::MAX })
}

fn in_rust(outer: &Header) -> Option<(usize, String, bool)> {
    let tails = || (0..outer.len()).map(|start| &outer[start..]);
    let function = tails().find_map(|tail| match tail {
        [(_, Word("fn")), (_, Word("r")), (_, Sign("#")), (line, Word(name)), ..]
        | [(_, Word("fn")), (_, Sign("$")), (line, Word(name)), ..]
        | [(_, Word("fn")), (line, Word(name)), ..] => Some((*line, name.to_string(), true)),
        _ => None,
    });
    function.or_else(|| {
        tails().find_map(|tail| match tail {
            [(line, Word(name)), (_, Sign(":")), ..]
                if outer.iter().any(|(_, token)| matches!(token, Word("static" | "const")))
                    && outer.iter().any(|(_, token)| *token == Sign("=")) =>
            {
                Some((*line, name.to_string(), false))
            }
            [(_, Word("macro_rules")), (_, Sign("!")), (line, Word(name)), ..]
            | [(line, Word(name)), (_, Sign("!")), ..] => Some((*line, name.to_string(), false)),
            _ => None,
        })
    })
}

fn is_a_macro(name: &str) -> bool {
    !name.contains(char::is_lowercase)
}

fn in_cxx(outer: &Header, header: &Header) -> Option<(usize, String, bool)> {
    let mut last_macro = None;
    for (index, pair) in outer.windows(2).enumerate() {
        match *pair {
            [(line, Word("operator")), _] => return Some((line, operator(&outer[index + 1..]), true)),
            [(line, Word(name)), (_, Sign("=" | "["))] if pair[1].1 == Sign("=") || outer.last()?.1 == Sign("=") => {
                return Some((line, name.to_owned(), false));
            }
            [(_, Sign("(")), (_, Sign(":"))] => break,
            [(line, Word(name)), (_, Sign("("))] if is_a_macro(name) => last_macro = Some((line, name)),
            [(line, Word(name)), (_, Sign("("))] if !SPECIFIERS.contains(&name) => {
                let tilde = if index > 0 && outer[index - 1].1 == Sign("~") { "~" } else { "" };
                return Some((line, format!("{tilde}{name}"), true));
            }
            _ => {}
        }
    }
    match (last_macro, outer.last()?) {
        (Some((line, name)), _) => Some((line, test_case(name, header).unwrap_or_else(|| name.to_owned()), true)),
        (None, (line, Word(name))) => Some((*line, name.to_string(), false)),
        _ => None,
    }
}

/// From the tokens that follow the keyword.
fn operator(rest: &[(usize, Token)]) -> String {
    let mut name = "operator".to_owned();
    for (index, (_, token)) in rest.iter().enumerate() {
        match *token {
            Sign("(") if index == 0 => name += "()",
            Sign("(") => break,
            Sign("[") => name += "[]",
            Word(word) => name += &format!(" {word}"),
            Sign(sign) | Text(sign) | Directive(sign) => name += sign,
        }
    }
    name
}

/// The name that a framework gives to `TEST(Suite, Name)` or `TEST_CASE("name")`.
fn test_case(name: &str, header: &Header) -> Option<String> {
    let start = header.iter().rposition(|(_, token)| *token == Word(name))?;
    let arguments: Vec<_> = header.get(start + 2..)?.iter().map(|(_, token)| *token).collect();
    match arguments[..] {
        _ if !name.contains("TEST") && !name.contains("SCENARIO") => None,
        [Text(case), ..] | [Word(_), Sign(","), Text(case), ..] => Some(case.to_owned()),
        [Word(suite), Sign(","), Word(case), ..] => Some(format!("{suite}.{case}")),
        [Word(case), Sign(")"), ..] => Some(case.to_owned()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    /// Each line that holds `@NAME@` in a comment has to lie in the definition of that name.
    fn check(source: &str, is_rust: bool) {
        let definitions = super::Definitions::of(source, is_rust);
        for (index, line) in source.lines().enumerate() {
            if let Some(name) = line.split('@').nth(1) {
                assert_eq!(definitions.around(index).map(|defined| &*defined.name), Some(name), "{line}");
            }
        }
    }

    #[test]
    fn each_kind_of_cxx_function_has_its_name() {
        let source = r#"
            #define OPEN { \
                {
            namespace store VISIBLE(default) { extern "C" {
              static struct node *make(void) { return 0; } // @make@
            }
            template <class T, class = std::function<void(int)>>
            class EXPORT(all) alignas(64) Queue final : public Base<T> {
             public:
              Queue(Options options = {}) noexcept : head{0}, tail(next()), // @Queue@
                                                     Base<T>{1} {
                puts("}"); // @Queue@
              }
              ~Queue() { close('}'); } // @~Queue@
              [[nodiscard]] std::function<void(int)>
              pop() const LOCKS(mutex) {
                for (int i = 0; i < 1'000; i++) { each([&] {
                  head++; // @pop@
                }); }
                struct Local { void run() {
                  tail++; // @run@
                } };
                if (head < tail) { puts(R"x(")})x"); }
                tail--; // @pop@
              }
              bool operator<(const Queue&) const { return 1; } // @operator<@
              void operator()(int) { head++; } // @operator()@
              Queue& operator=(Queue&&) { head++; } // @operator=@
              explicit operator bool() { return head; } // @operator bool@
              int head = first(); // @head@
            };
            #if OLD
            void Queue<int>::push(long item) {
            #else
            template <> auto Queue<int>::push<int>(int item) -> decltype(item) {
            #endif
              tail++; // @push@
            }
            auto bump = [](int by) {
              if (by) { count += by; } // @bump@
            };
            static Hook hook([] {
              count++; // @hook@
            });
            }
            DECLARE(thing)
            TEST_F(Queues, Grow) { count++; } // @Queues.Grow@
            TEST_CASE("it grows", "[fast]") { SECTION("twice") {
              count++; // @it grows@
            } }"#;
        check(source, false);
    }

    #[test]
    fn rust_outside_a_function_has_the_name_of_its_item() {
        let source = r##"
            impl<'a, const N: usize> Queue<'a, N> where fn(): Sized {
                pub const fn pop(&'a self, bytes: [u8; 2]) -> Option<u8> {
                    println!("}} fn other() {}", r#"" }"#, '}');
                    fn inner() { work() } // @inner@
                    run(|| { work() }); // @pop@
                }
            }
            static TABLE: LazyLock<u8> = LazyLock::new(|| {
                work(); // @TABLE@
            });
            thread_local! {
                static OWN: u8 = work(); // @thread_local@
            }
            macro_rules! cases { ($name:ident) => {
                work(); // @cases@
            } }
            proptest! { #[test] fn holds(a in 0..9) {
                work(); // @holds@
            } }"##;
        check(source, true);
    }
}
