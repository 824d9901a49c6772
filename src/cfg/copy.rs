//! Copies code, within a function or from another.

use crate::ir::{Block, Function, Inst, Stmt, Value};
use hashbrown::HashMap;

/// Copies code, giving each value that it defines a new identity.
pub struct Copier<'f> {
    /// The function that the code is from, if that is not the one that it goes to.
    source: Option<&'f Function>,
    copies: HashMap<Value, Value>,
}

impl<'f> Copier<'f> {
    /// A copier that reads `args` in the place of `params`.
    pub fn new(source: Option<&'f Function>, params: &[Value], args: &[Value]) -> Self {
        let mut copies = HashMap::with_capacity(source.map_or(0, |source| source.values.len()));
        copies.extend(params.iter().copied().zip(args.iter().copied()));
        Self { source, copies }
    }

    /// Later copies read `new` in the place of `old`.
    pub fn set(&mut self, old: Value, new: Value) {
        self.copies.insert(old, new);
    }

    /// What the copy reads in the place of `value`.
    pub fn get(&self, function: &mut Function, value: Value) -> Value {
        match (self.copies.get(&value), self.source) {
            (Some(&copy), _) => copy,
            (None, Some(source)) => function.free_value(source[value].kind, source[value].ty),
            (None, None) => value,
        }
    }

    fn read(&self, function: &mut Function, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.get(function, *value));
    }

    fn define(&mut self, function: &mut Function, values: &mut [Value]) {
        for value in values {
            let source = self.source.unwrap_or(function);
            let (mut inst, decorations): (Inst, _) =
                (source[*value].clone(), source.decorations.get(value).cloned());
            self.read(function, &mut inst.args);
            let copy = function.add(inst);
            function.decorations.extend(decorations.map(|decorations| (copy, decorations)));
            self.copies.insert(std::mem::replace(value, copy), copy);
        }
    }

    pub fn block(&mut self, function: &mut Function, block: &Block) -> Block {
        let mut copy = block.clone();
        self.renew_block(function, &mut copy);
        copy
    }

    pub fn stmts(&mut self, function: &mut Function, stmts: &[Stmt]) -> Vec<Stmt> {
        let mut copy = Block { stmts: stmts.to_vec(), ..Block::default() };
        self.renew_block(function, &mut copy);
        copy.stmts
    }

    fn renew_block(&mut self, function: &mut Function, block: &mut Block) {
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::Inst(value) => self.define(function, std::slice::from_mut(value)),
                Stmt::Branch(branch) => {
                    branch.selector = self.get(function, branch.selector);
                    branch.arms.iter_mut().for_each(|arm| self.renew_block(function, arm));
                    self.define(function, &mut branch.results);
                }
                Stmt::Loop(repeat) => {
                    self.read(function, &mut repeat.inits);
                    self.define(function, &mut repeat.params);
                    self.renew_block(function, &mut repeat.body);
                    self.define(function, &mut repeat.results);
                }
            }
        }
        self.read(function, &mut block.exit.args);
    }
}
