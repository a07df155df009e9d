//! Compiles a Protobuf schema with its imports, from memory alone.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::super::registry::Source;

const ROOT: &str = "registered-schema.proto";
/// The files that Confluent's registry has built in, and so does not list as references.
const BUILT_IN: &str = include_str!("built_in.txt");

pub fn compile(source: Source) -> Result<FileDescriptor> {
    let mut files = source.references;
    files.push((ROOT.into(), source.text));
    let mut resolver = ChainFileResolver::new();
    resolver.add(GoogleFileResolver::new());
    resolver.add(Registered(files));
    let mut compiler = Compiler::with_file_resolver(resolver);
    compiler.open_file(ROOT)?;
    compiler.descriptor_pool().get_file_by_name(ROOT).context("it compiled to nothing")
}

struct Registered(Vec<(String, String)>);

impl FileResolver for Registered {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let Some((_, text)) = self.0.iter().find(|(known, _)| known == name) else { return built_in(name) };
        // Some serializers register a compiled descriptor, and Apicurio hands it back as it came.
        let compiled = BASE64_STANDARD.decode(text).ok();
        match compiled.and_then(|bytes| FileDescriptorProto::decode(&*bytes).ok()) {
            Some(file) => {
                Ok(File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.into()), ..file }))
            }
            None => File::from_source(name, text),
        }
    }
}

fn built_in(name: &str) -> Result<File, Error> {
    let mut files = BUILT_IN.split("\n== ").filter_map(|section| section.split_once('\n'));
    let (_, body) = files.find(|&(known, _)| known == name).ok_or_else(|| Error::file_not_found(name))?;
    let package = name.rsplit_once('/').unwrap_or_default().0.replace('/', ".");
    File::from_source(name, &format!("syntax = \"proto3\"; package {package}; {body}"))
}
