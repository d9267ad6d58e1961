//! Reads a `sandbox-exec` command line, and answers questions as Seatbelt would.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use hedgerow_macos::Plan;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

enum Expression {
    Word(String),
    Text(String),
    List(Vec<Expression>),
}

enum Filter {
    Literal(String),
    Subpath(String),
    Regex(Regex),
    Any(Vec<Filter>),
    All(Vec<Filter>),
    /// A filter on something that the questions here never have.
    Other,
}

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Filter>,
}

pub struct Seatbelt {
    rules: Vec<Rule>,
}

impl Seatbelt {
    pub fn new(plan: &Plan) -> Self {
        let argv: Vec<_> = plan.wrap(["true".into()]).into_iter().map(|word| word.into_string().unwrap()).collect();
        let [launcher, flag, policy, definitions @ .., end, _] = &argv[..] else { panic!("too short: {argv:?}") };
        assert_eq!([launcher, flag, end], ["/usr/bin/sandbox-exec", "-p", "--"]);
        let parameters =
            definitions.iter().map(|word| word.strip_prefix("-D").unwrap().split_once('=').unwrap()).collect();

        let mut characters = policy.chars().peekable();
        let forms = parse(&mut characters, false);
        Self { rules: forms[1..].iter().map(|form| rule(form, &parameters)).collect() }
    }

    /// Accounts differ on whether the last match wins outright, or only among the rules that name the operation most
    /// exactly. The plan must mean the same either way.
    #[track_caller]
    pub fn allows(&self, operation: &str, target: &str) -> bool {
        let exactness = |named: &String| match named.strip_suffix('*') {
            Some(family) => operation.starts_with(family).then_some(family.len()),
            None if named == "default" => Some(0),
            None => (named == operation).then_some(usize::MAX),
        };
        let matching = self.rules.iter().filter_map(|rule| {
            let exactness = rule.operations.iter().filter_map(exactness).max()?;
            let applies = rule.filters.is_empty() || rule.filters.iter().any(|filter| filter.matches(target));
            applies.then_some((exactness, rule.allows))
        });
        let matching: Vec<_> = matching.collect();
        let most_exact = matching.iter().max_by_key(|(exactness, _)| exactness).unwrap().1;
        assert_eq!(matching.last().unwrap().1, most_exact, "{operation} {target} depends on the reading");
        most_exact
    }
}

impl Filter {
    /// Paths are compared as on a volume that ignores case, but a regular expression is not.
    fn matches(&self, target: &str) -> bool {
        match self {
            Self::Literal(path) => path.eq_ignore_ascii_case(target),
            Self::Subpath(path) => {
                path == "/" || format!("{target}/").to_lowercase().starts_with(&format!("{path}/").to_lowercase())
            }
            Self::Regex(regex) => regex.is_match(target),
            Self::Any(filters) => filters.iter().any(|filter| filter.matches(target)),
            Self::All(filters) => filters.iter().all(|filter| filter.matches(target)),
            Self::Other => false,
        }
    }
}

fn parse(characters: &mut Peekable<Chars<'_>>, is_nested: bool) -> Vec<Expression> {
    let mut list = Vec::new();
    while let Some(character) = characters.next() {
        match character {
            ';' => drop(characters.find(|character| *character == '\n')),
            '(' => list.push(Expression::List(parse(characters, true))),
            ')' if is_nested => return list,
            ')' => panic!("a `)` too many"),
            '"' => list.push(Expression::Text(characters.take_while(|character| *character != '"').collect())),
            ' ' | '\n' | '#' => {}
            first => {
                let rest = std::iter::from_fn(|| characters.next_if(|character| !" \n()".contains(*character)));
                list.push(Expression::Word(std::iter::once(first).chain(rest).collect()));
            }
        }
    }
    assert!(!is_nested, "a `)` is missing");
    list
}

fn split(form: &Expression) -> (&str, &[Expression]) {
    let Expression::List(list) = form else { panic!("expected a list") };
    let Expression::Word(head) = &list[0] else { panic!("expected a word") };
    (head, &list[1..])
}

fn rule(form: &Expression, parameters: &HashMap<&str, &str>) -> Rule {
    let (action, rest) = split(form);
    assert!(["allow", "deny"].contains(&action));
    let mut rule = Rule { allows: action == "allow", operations: Vec::new(), filters: Vec::new() };
    for part in rest {
        match part {
            Expression::Word(operation) => rule.operations.push(operation.clone()),
            modifier if split(modifier).0 == "with" => {}
            other => rule.filters.push(filter(other, parameters)),
        }
    }
    rule
}

/// An IP address is asked about as `tcp localhost:80` or `udp example.com:53`, and a Unix socket by its path.
fn filter(form: &Expression, parameters: &HashMap<&str, &str>) -> Filter {
    let (kind, arguments) = split(form);
    let text = |argument: &Expression| match argument {
        Expression::Text(text) | Expression::Word(text) => text.clone(),
        Expression::List(_) => match split(argument) {
            ("param", [Expression::Text(name)]) => parameters[name.as_str()].to_owned(),
            _ => panic!("expected a string"),
        },
    };
    let each = |make: fn(String) -> Filter| Filter::Any(arguments.iter().map(text).map(make).collect());
    match (kind, arguments) {
        (
            "literal" | "path-literal" | "global-name" | "xpc-service-name" | "iokit-connection" | "sysctl-name"
            | "ioctl-command",
            _,
        ) => each(Filter::Literal),
        ("sysctl-name-prefix", _) => each(|prefix| regex(format!("^{}", regex_syntax::escape(&prefix)))),
        ("subpath", _) => each(Filter::Subpath),
        ("regex", _) => each(regex),
        ("require-all", _) => Filter::All(arguments.iter().map(|part| filter(part, parameters)).collect()),
        ("remote" | "local", [_]) => regex("^(tcp|udp) ".to_owned()),
        ("remote" | "local", [_, path @ Expression::List(_)]) => filter(path, parameters),
        ("remote" | "local", [protocol, address]) => Filter::Literal(format!("{} {}", text(protocol), text(address))),
        _ => Filter::Other,
    }
}

fn regex(pattern: String) -> Filter {
    let bytewise = syntax::Config::new().unicode(false).utf8(false);
    Filter::Regex(
        Regex::builder().syntax(bytewise).configure(Regex::config().utf8_empty(false)).build(&pattern).unwrap(),
    )
}
