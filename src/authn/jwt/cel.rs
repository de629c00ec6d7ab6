//! CEL expressions over a token's claims or the resulting user.
//!
//! The `cel` crate has no type checker, so compiling also tries out every name and call. An
//! expression that could never run is then a fault of the configuration, not a 401 for everyone.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::{Context, Env, ExecutionError, IdedExpr, Program, Value};

const USER_FIELDS: [&str; 4] = ["username", "uid", "groups", "extra"];
/// A value of each type, to find out whether any overload takes a call's arguments.
const SAMPLES: [&str; 11] = [
    "'a'",
    "1",
    "['a']",
    "optional.of(1)",
    "{'a': 1}",
    "1.0",
    "true",
    "b'a'",
    "1u",
    "duration('1s')",
    "timestamp('2000-01-01T00:00:00Z')",
];
/// No function has more, and each one multiplies the trials.
const MAX_TRIED_OPERANDS: usize = 4;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    use cel::extensions::{encoders, lists, math, strings};
    let mut environment = Env::stdlib();
    for extension in [strings, lists, math, encoders] {
        // One that failed to register would only make expressions that use it fail to compile.
        let _ = extension(&mut environment);
    }
    Arc::new(environment)
});

#[derive(Clone, Copy, PartialEq)]
pub enum Variable {
    Claims,
    User,
}

impl Variable {
    fn name(self) -> &'static str {
        match self {
            Self::Claims => "claims",
            Self::User => "user",
        }
    }
}

pub struct Input(Context<'static, 'static>);

impl Input {
    pub fn new(variable: Variable, fields: &serde_json::Map<String, serde_json::Value>) -> Self {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_variable_from_value(variable.name(), from_object(fields));
        Self(context)
    }
}

fn from_object(fields: &serde_json::Map<String, serde_json::Value>) -> Value {
    fields.iter().map(|(key, value)| (key.clone(), from_json(value))).collect::<HashMap<_, _>>().into()
}

/// Whole numbers are `int`. The crate's own conversion makes them `uint`, which no literal adds to.
fn from_json(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(fields) => from_object(fields),
    }
}

pub struct Expression {
    program: Program,
    /// The fields of its variable that it names.
    fields: Vec<String>,
}

impl Expression {
    pub fn compile(source: &str, variable: Variable) -> Result<Self, String> {
        if source.trim().is_empty() {
            return Err("is required".to_owned());
        }
        let program = ENVIRONMENT.compile(source).map_err(|errors| {
            format!("is not valid CEL: {}", errors.to_string().lines().next().unwrap_or_default())
        })?;
        let mut checker = Checker {
            context: Context::with_env(ENVIRONMENT.clone()),
            scope: vec![variable.name().to_owned()],
            fields: Vec::new(),
        };
        checker.visit(program.expression())?;
        match checker
            .fields
            .iter()
            .find(|field| variable == Variable::User && !USER_FIELDS.contains(&field.as_str()))
        {
            Some(unknown) => Err(format!("user has no field {unknown:?}; it has {}", USER_FIELDS.join(", "))),
            None => Ok(Self { program, fields: checker.fields }),
        }
    }

    pub fn reads(&self, field: &str) -> bool {
        self.fields.iter().any(|own| own == field)
    }

    pub fn truth(&self, input: &Input) -> Result<bool, String> {
        match self.evaluate(input)? {
            Value::Bool(truth) => Ok(truth),
            _ => Err("the expression did not give a bool".to_owned()),
        }
    }

    pub fn text(&self, input: &Input) -> Result<String, String> {
        as_text(&self.evaluate(input)?).ok_or_else(|| "the expression did not give a string".to_owned())
    }

    /// A string or a list of them. Null and empty strings stand for nothing.
    pub fn texts(&self, input: &Input) -> Result<Vec<String>, String> {
        let texts: Option<Vec<String>> = match self.evaluate(input)? {
            Value::Null => Some(Vec::new()),
            Value::List(items) => items.iter().map(as_text).collect(),
            one => as_text(&one).map(|text| vec![text]),
        };
        let texts = texts.ok_or("the expression did not give a string or a list of strings")?;
        Ok(texts.into_iter().filter(|text| !text.is_empty()).collect())
    }

    fn evaluate(&self, input: &Input) -> Result<Value, String> {
        self.program.execute(&input.0).map_err(|error| error.to_string())
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.to_string()),
        _ => None,
    }
}

struct Checker {
    context: Context<'static, 'static>,
    /// The variable, then those of the comprehensions that we are in.
    scope: Vec<String>,
    fields: Vec<String>,
}

impl Checker {
    fn visit(&mut self, node: &IdedExpr) -> Result<(), String> {
        match &node.expr {
            Expr::Literal(_) => Ok(()),
            // Besides variables there are the names of types.
            Expr::Ident(name) if self.scope.contains(name) || self.context.resolve(node).is_ok() => Ok(()),
            Expr::Ident(name) => {
                Err(format!("`{name}` is not known here; the only variable is `{}`", self.scope[0]))
            }
            Expr::Select(select) => {
                self.note_field(&select.operand, &select.field);
                self.visit(&select.operand)
            }
            Expr::Call(call) => self.visit_call(call),
            Expr::List(list) => list.elements.iter().try_for_each(|element| self.visit(element)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => self.visit(&entry.key).and_then(|()| self.visit(&entry.value)),
                EntryExpr::StructField(_) => Err("messages are not supported".to_owned()),
            }),
            Expr::Comprehension(each) if each.iter_var2.is_none() => {
                self.visit(&each.iter_range)?;
                self.visit(&each.accu_init)?;
                let outer = self.scope.len();
                self.scope.extend([each.iter_var.clone(), each.accu_var.clone()]);
                [&each.loop_cond, &each.loop_step, &each.result]
                    .into_iter()
                    .try_for_each(|part| self.visit(part))?;
                self.scope.truncate(outer);
                Ok(())
            }
            Expr::Comprehension(_) | Expr::Struct(_) | Expr::Unspecified => {
                Err("messages and two-variable comprehensions are not supported".to_owned())
            }
        }
    }

    fn note_field(&mut self, operand: &IdedExpr, field: &str) {
        if matches!(&operand.expr, Expr::Ident(name) if *name == self.scope[0]) {
            self.fields.push(field.to_owned());
        }
    }

    fn visit_call(&mut self, call: &CallExpr) -> Result<(), String> {
        // In `math.abs(x)` the target is part of the function's name.
        let namespace = match call.target.as_deref().map(|target| &target.expr) {
            Some(Expr::Ident(name)) if !self.scope.contains(name) => Some(name),
            _ => None,
        };
        let is_operator = !call.func_name.starts_with(|c: char| c.is_ascii_alphabetic());
        if !is_operator && !self.can_run(call, namespace.is_some()) {
            let name = namespace
                .map_or(call.func_name.clone(), |namespace| format!("{namespace}.{}", call.func_name));
            return Err(format!(
                "`{name}` with {} argument(s) is not in the supported subset of CEL",
                call.args.len()
            ));
        }
        if let (
            "_[_]" | "_[?_]" | "_?._",
            [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }],
        ) = (call.func_name.as_str(), &call.args[..])
        {
            self.note_field(operand, field.inner());
        }
        call.target
            .as_deref()
            .filter(|_| namespace.is_none())
            .into_iter()
            .chain(&call.args)
            .try_for_each(|operand| self.visit(operand))
    }

    /// Whether the function exists for some types of its operands.
    fn can_run(&self, call: &CallExpr, is_namespaced: bool) -> bool {
        let samples: Vec<IdedExpr> = SAMPLES
            .iter()
            .filter_map(|source| Some(ENVIRONMENT.compile(source).ok()?.expression().clone()))
            .collect();
        let operands = call.args.len() + usize::from(call.target.is_some() && !is_namespaced);
        for combination in 0..samples.len().pow(operands.min(MAX_TRIED_OPERANDS) as u32) {
            let (mut trial, mut digits) = (call.clone(), combination);
            for operand in
                trial.target.as_deref_mut().filter(|_| !is_namespaced).into_iter().chain(&mut trial.args)
            {
                operand.clone_from(&samples[digits % samples.len()]);
                digits /= samples.len();
            }
            match self.context.resolve(&IdedExpr { id: 0, expr: Expr::Call(trial) }) {
                Err(ExecutionError::UndeclaredReference(_)) => return false,
                Err(ExecutionError::NoSuchOverload(_) | ExecutionError::InvalidArgumentCount { .. }) => {}
                _ => return true,
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_documented_subset_compiles_and_runs() {
        let claims = json!({"sub": "Ab:c", "n": 2, "roles": ["b", "a"], "o": {"k": "v"}});
        let input = Input::new(Variable::Claims, claims.as_object().unwrap());
        for source in [
            "claims.n + 1 == 3 && type(claims.sub) == string",
            "has(claims.o.k) && claims['o'].k in ['v'] && size(claims.roles) == 2",
            "claims.?missing.orValue('x') == 'x' && claims.?o.hasValue()",
            "claims.sub.lowerAscii().split(':')[0].matches('^a.$')",
            "claims.sub.replace(':', '-').substring(1).endsWith('b-c')",
            "claims.roles.map(r, 'x' + r).filter(r, r != 'xb') == ['xa']",
            "dyn(claims.roles).sort().join(',') == 'a,b' && claims.roles.exists_one(r, r == 'a')",
            "math.greatest(claims.n, 1) == 2 && base64.encode(b'a') == 'YQ=='",
            "timestamp('2020-01-01T00:00:00Z') + duration('1h') > timestamp('2020-01-01T00:00:00Z')",
        ] {
            assert_eq!(
                Expression::compile(source, Variable::Claims).and_then(|expression| expression.truth(&input)),
                Ok(true),
                "{source}"
            );
        }
    }

    #[test]
    fn what_cannot_run_does_not_compile() {
        for source in [
            "",
            "claims.a +",
            "user.username == 'a'",
            "false && url(claims.iss).getHost() == 'a'",
            "sets.contains(claims.a, ['b'])",
            "cel.bind(a, claims.a, a)",
            "claims.a.startsWith()",
            "claims.a.all(k, v, k == v)",
            "claims.a.all(x, x.isSorted())",
            "claims.a.all(x, true) && x",
        ] {
            assert!(Expression::compile(source, Variable::Claims).is_err(), "{source}");
        }
        assert!(
            Expression::compile("user.name == 'a'", Variable::User)
                .is_err_and(|fault| fault.contains("no field"))
        );
    }
}
