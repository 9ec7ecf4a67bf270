//! Reads the C headers that are the ABI's one definition. The manifest's layout and the bindings derive from them.

use std::collections::HashMap;

use tilegen_manifest::{Field, NativeParameters, Parameter, Scalar};

/// The `typedef`s of a header, in order, by their names.
#[derive(Debug, Default)]
pub struct Definitions {
    pub enums: Vec<(String, Vec<String>)>,
    pub structs: Vec<(String, Vec<Member>)>,
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    /// Such as `const void*`; of a function, its result's.
    pub c_type: String,
    pub form: Form,
}

#[derive(Debug)]
pub enum Form {
    Single,
    Array(u32),
    /// A pointer to a function of these types.
    Function(Vec<String>),
}

impl Definitions {
    pub fn read(header: &str) -> Self {
        let code: String =
            header.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, rest)| rest)).collect();
        let mut definitions = Self::default();
        for definition in code.split("typedef ").skip(1) {
            let (head, rest) = definition.split_once('{').expect("a definition has a body");
            let body = rest.split('}').next().unwrap_or_default();
            match head.trim().split_once(' ').expect("a definition has a tag") {
                ("enum", name) => definitions.enums.push((name.to_owned(), list(body))),
                (_, name) => definitions.structs.push((name.to_owned(), body.split(';').flat_map(members).collect())),
            }
        }
        definitions
    }
}

fn list(text: &str) -> Vec<String> {
    text.split(',').map(|item| item.trim().to_owned()).filter(|item| item != "void").collect()
}

fn members(declaration: &str) -> Vec<Member> {
    if let Some((result, rest)) = declaration.split_once("(*") {
        let (name, parameters) = rest.trim_end_matches(')').split_once(")(").expect("a function has parameters");
        return vec![Member {
            name: name.into(),
            c_type: result.trim().into(),
            form: Form::Function(list(parameters)),
        }];
    }
    let first = declaration.split(',').next().unwrap_or_default();
    let Some((c_type, _)) = first.trim().rsplit_once(' ') else { return Vec::new() };
    let member = |declarator: &String| {
        let (name, form) = match declarator.trim_end_matches(']').split_once('[') {
            Some((name, length)) => (name, Form::Array(length.parse().expect("lengths are numbers"))),
            None => (declarator.as_str(), Form::Single),
        };
        Member { name: name.into(), c_type: c_type.into(), form }
    };
    list(&declaration.trim()[c_type.len()..]).iter().map(member).collect()
}

pub fn native_parameters() -> NativeParameters {
    let Definitions { enums, structs } = Definitions::read(tilegen_templates::header("tilegen/problem.h"));
    let mut layouts = HashMap::new();
    for (name, members) in &structs {
        layouts.insert(name.as_str(), lay_out(members, &layouts));
    }
    let [problem, arguments] = ["tilegen_problem", "tilegen_arguments"].map(|name| layouts[name].clone());
    let constants = enums.into_iter().flat_map(|(_, names)| names.into_iter().zip(0..)).collect();
    NativeParameters { problem, arguments, constants }
}

fn lay_out(members: &[Member], layouts: &HashMap<&str, Parameter>) -> Parameter {
    let mut whole = Parameter::default();
    for member in members {
        let part = layouts.get(&*member.c_type).map_or_else(|| scalars(member), |inner| nested(&member.name, inner));
        let start = whole.size.next_multiple_of(part.alignment);
        whole.fields.extend(part.fields.into_iter().map(|field| Field { offset: start + field.offset, ..field }));
        whole.size = start + part.size;
        whole.alignment = whole.alignment.max(part.alignment);
    }
    Parameter { size: whole.size.next_multiple_of(whole.alignment), ..whole }
}

fn nested(name: &str, inner: &Parameter) -> Parameter {
    let fields = inner.fields.iter().map(|field| Field { name: format!("{name}.{}", field.name), ..*field });
    Parameter { fields: fields.collect(), ..*inner }
}

fn scalars(Member { name, c_type, form }: &Member) -> Parameter {
    let (scalar, bytes) = match c_type.as_str() {
        "int32_t" => (Scalar::I32, 4),
        "int64_t" => (Scalar::I64, 8),
        "uint64_t" => (Scalar::U64, 8),
        "float" => (Scalar::F32, 4),
        _ if c_type.ends_with('*') => (Scalar::Pointer, 8),
        _ => unreachable!("the manifest has no word for {c_type}"),
    };
    let count = if let Form::Array(length) = form { *length } else { 1 };
    let field = Field { name: name.clone(), offset: 0, r#type: scalar, count };
    Parameter { size: bytes * count, alignment: bytes, fields: vec![field] }
}
