//! Names for nodes that a shader's author will recognise, and the graph drawn with them.

use super::extract::Choice;
use super::facts::EGraph;
use super::node::Head;
use crate::ir::{Declarations, Function, Kind, Operand, Raw, Type, TypeKind, Value, spv};
use cranelift_entity::EntityRef;

pub struct Labels<'l> {
    pub function: &'l Function,
    pub declarations: &'l Declarations,
}

/// The name that the source gave to something, or to one of its members.
fn source_name(annotations: &[Raw], member: Option<u32>) -> Option<String> {
    let name = |raw: &Raw| match (raw.opcode, &raw.operands[..]) {
        (spv::Op::Name, [Operand::Text(text)]) if member.is_none() => Some(text.clone()),
        (spv::Op::MemberName, [Operand::Literal(at), Operand::Text(text)]) if member == Some(*at) => {
            Some(text.clone())
        }
        _ => None,
    };
    annotations
        .iter()
        .find_map(name)
        .map(|text| String::from_utf8_lossy(&text).replace(char::is_control, " "))
}

impl Labels<'_> {
    pub fn of(&self, head: Head) -> String {
        match head {
            Head::Op(op) => op.name().to_owned(),
            Head::Const(id) => {
                self.declarations.constants[id].number().map_or("constant".into(), |n| n.to_string())
            }
            Head::Leaf { value, .. } => self.value(value),
            Head::Edge { phi, side } => format!("{}.edge{side}", self.value(phi)),
            Head::FirstTrip => "first-trip".into(),
            Head::Replacement(_) => "replaced by".into(),
        }
    }

    fn value(&self, value: Value) -> String {
        let inst = &self.function[value];
        let kind = match inst.kind {
            Kind::Const(id) => return self.of(Head::Const(id)),
            Kind::Load => return self.value(inst.args[0]).trim_start_matches('.').to_owned(),
            Kind::Access => return self.path(inst.args[0], &inst.args[1..]),
            Kind::Global(id) => {
                let name = source_name(&self.declarations.globals[id].annotations, None);
                return name.unwrap_or_else(|| format!("global#{}", id.index()));
            }
            Kind::Intrinsic(id) => format!("{:?}", self.declarations.intrinsics[id].raw.opcode),
            Kind::Call(_) => "call".into(),
            Kind::Pure(op) => op.name().into(),
            kind => format!("{kind:?}").to_lowercase(),
        };
        format!("{kind}#{}", value.index())
    }

    fn path(&self, base: Value, indices: &[Value]) -> String {
        let declarations = self.declarations;
        let mut ty: Option<Type> = declarations.pointee(self.function[base].ty).map(|(_, pointee)| pointee);
        indices.iter().fold(self.value(base), |path, &index| {
            let constant = match self.function[index].kind {
                Kind::Const(id) => declarations.constants[id].number().map(|number| number.lanes[0]),
                _ => None,
            };
            let whole = ty.filter(|&ty| matches!(declarations.kind(ty), Some(TypeKind::Struct(_))));
            let member = whole
                .zip(constant)
                .and_then(|(ty, at)| source_name(declarations.annotations(ty), Some(at as u32)));
            ty = ty.and_then(|ty| declarations.member(ty, constant.unwrap_or(0)));
            match (member, constant) {
                (Some(name), _) => format!("{path}.{name}"),
                (None, Some(at)) => format!("{path}[{at}]"),
                (None, None) => format!("{path}[#{}]", index.index()),
            }
        })
    }

    /// Graphviz statements with a dotted box for each class, and the chosen nodes filled. Ids start with `prefix`.
    pub fn draw(&self, egraph: &EGraph, choice: &Choice, prefix: &str) -> String {
        let mut members: Vec<(egg::Id, usize)> =
            (0..egraph.nodes().len()).map(|id| (egraph.find(id.into()), id)).collect();
        members.sort_unstable();
        let (mut classes, mut edges) = (String::new(), String::new());
        for class in members.chunk_by(|a, b| a.0 == b.0) {
            let ty = egraph[class[0].0].data.ty.shape().map_or(String::new(), |shape| shape.to_string());
            classes +=
                &format!("    subgraph cluster_{prefix}_{} {{ style=dotted; label=\"{ty}\";\n", class[0].0);
            for &(class, id) in class {
                let node = egraph.id_to_node(id.into());
                let label =
                    self.of(node.head).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
                let style = if choice.node(class) == Some(id.into()) { ", style=filled" } else { "" };
                classes += &format!("      {prefix}_{id} [label=\"{label}\"{style}];\n");
                for (nth, operand) in node.operands.iter().map(|&operand| egraph.find(operand)).enumerate() {
                    let to = if operand == class {
                        String::new()
                    } else {
                        format!(", lhead=cluster_{prefix}_{operand}")
                    };
                    edges += &format!("    {prefix}_{id} -> {prefix}_{operand} [taillabel={nth}{to}];\n");
                }
            }
            classes += "    }\n";
        }
        classes + &edges
    }
}
