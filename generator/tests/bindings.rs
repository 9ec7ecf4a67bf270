//! Derives the Rust and Python bindings from the C headers, and holds the files in the checkout to them.

use std::{env, fs, path::Path, sync::LazyLock};

use itertools::Itertools;
use tilegen_generator::abi::{Definitions, Form, Member};

const BANNER: &str = "The C ABI. Do not edit: `UPDATE_BINDINGS=1 cargo test --workspace --test bindings` derives it.";

static HEADERS: LazyLock<String> =
    LazyLock::new(|| ["tilegen/problem.h", "tilegen/registry/types.h"].map(tilegen_templates::header).concat());

fn constants() -> impl Iterator<Item = (&'static str, &'static str)> {
    let defined = HEADERS.lines().filter_map(|line| line.strip_prefix("#define TILEGEN_")?.split_once(' '));
    defined.map(|(name, value)| (name, value.trim_matches(['(', ')'])))
}

/// The enums' words as the manifest spells them, under names such as `CONV_KINDS`.
fn words(definitions: &Definitions) -> impl Iterator<Item = (String, Vec<String>)> {
    definitions.enums.iter().map(|(name, values)| {
        let plural = format!("{}{}", &name["tilegen_".len()..], if name.ends_with('s') { "es" } else { "s" });
        (plural.to_uppercase(), values.iter().map(|value| value["TILEGEN_".len()..].to_lowercase()).collect())
    })
}

/// `FunctionTable` for `tilegen_function_table`.
fn class(name: &str) -> String {
    name.split('_').skip(1).map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn rust_type(c_type: &str) -> String {
    if let Some(target) = c_type.strip_suffix('*') {
        let (kind, target) = target.strip_prefix("const ").map_or(("mut", target), |target| ("const", target));
        return format!("*{kind} {}", rust_type(target));
    }
    match c_type {
        "int32_t" | "tilegen_status" => "i32".into(),
        "int64_t" => "i64".into(),
        "uint64_t" => "u64".into(),
        "float" => "f32".into(),
        "void" | "char" => format!("std::ffi::c_{c_type}"),
        _ => format!("Raw{}", class(c_type)),
    }
}

fn rust(definitions: &Definitions) -> String {
    let field = |Member { name, c_type, form }: &Member| match (rust_type(c_type), form) {
        (single, Form::Single) => format!("    pub {name}: {single},\n"),
        (item, Form::Array(length)) => format!("    pub {name}: [{item}; {length}],\n"),
        (result, Form::Function(parameters)) => {
            let parameters = parameters.iter().map(|c_type| rust_type(c_type)).join(", ");
            format!("    pub {name}: unsafe extern \"C\" fn({parameters}) -> {result},\n")
        }
    };
    let structs = definitions.structs.iter().map(|(name, members)| {
        let (class, fields) = (class(name), members.iter().map(field).join(""));
        format!("\n/// `{name}`.\n#[repr(C)]\n#[derive(Clone, Copy, Debug)]\npub struct Raw{class} {{\n{fields}}}\n")
    });
    let constants = constants().map(|(name, value)| format!("pub const {name}: i32 = {value};\n"));
    let words = words(definitions).map(|(name, words)| format!("pub const {name}: &[&str] = &{words:?};\n"));
    format!("//! {BANNER}\n\n{}", constants.chain(words).chain(structs).join(""))
}

fn python_type(c_type: &str) -> String {
    match c_type.trim_start_matches("const ") {
        "tilegen_status" => "ctypes.c_int32".into(),
        "char*" => "ctypes.c_char_p".into(),
        // Device addresses, which Python holds as numbers.
        "void*" | "float*" => "ctypes.c_void_p".into(),
        pointer if pointer.ends_with('*') => format!("POINTER({})", python_type(pointer.trim_end_matches('*'))),
        ours if ours.starts_with("tilegen_") => class(ours),
        scalar => format!("ctypes.c_{}", scalar.trim_end_matches("_t")),
    }
}

fn python(definitions: &Definitions) -> String {
    let field = |Member { name, c_type, form }: &Member| {
        let whole = match form {
            Form::Single => python_type(c_type),
            Form::Array(length) => format!("{} * {length}", python_type(c_type)),
            Form::Function(parameters) => {
                format!("CFUNCTYPE({})", [c_type].into_iter().chain(parameters).map(|it| python_type(it)).join(", "))
            }
        };
        format!("        ({name:?}, {whole}),\n")
    };
    let structs = definitions.structs.iter().map(|(name, members)| {
        let (class, fields) = (class(name), members.iter().map(field).join(""));
        format!("\n\nclass {class}(ctypes.Structure):\n    _fields_ = (\n{fields}    )\n")
    });
    let constants = constants().map(|(name, value)| format!("{name} = {value}\n"));
    let words = words(definitions).map(|(name, words)| format!("{name} = {words:?}\n"));
    let head = "# fmt: off\nimport ctypes\nfrom ctypes import CFUNCTYPE, POINTER\n";
    format!("\"\"\"{BANNER}\"\"\"\n\n{head}\n{}", constants.chain(words).chain(structs).join(""))
}

#[test]
fn the_bindings_are_current() {
    let definitions = Definitions::read(&HEADERS);
    for (path, text) in
        [("runtime/src/abi/raw.rs", rust(&definitions)), ("python/tilegen/abi.py", python(&definitions))]
    {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
        if env::var_os("UPDATE_BINDINGS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(fs::read_to_string(&path).unwrap() == text, "{}: {BANNER}", path.display());
    }
}

/// The bindings refuse a library by its version alone.
#[test]
fn the_version_changes_with_the_definitions() {
    let version = constants().find(|(name, _)| *name == "ABI_VERSION").unwrap().1;
    let digest = blake3::hash(rust(&Definitions::read(&HEADERS)).replace(BANNER, "").as_bytes()).to_hex();
    assert_eq!((version, &digest[..8]), ("1", "b4618f14"), "raise TILEGEN_ABI_VERSION, and then note both here");
}
