// Package tap stands in for the OCI suite's TAP printer, which Debian does not package.
package tap

import (
	"encoding/json"
	"fmt"
	"strings"
)

type T struct {
	count *int
	note  string
}

func New() *T         { return &T{count: new(int)} }
func (t *T) Todo() *T { return &T{t.count, " # TODO"} }

func (t *T) Header(planned int) {
	fmt.Println("TAP version 13")
	if planned > 0 {
		fmt.Printf("1..%d\n", planned)
	}
}

func (t *T) Ok(good bool, what string) {
	*t.count++
	if !good {
		fmt.Print("not ")
	}
	fmt.Printf("ok %d - %s%s\n", *t.count, what, t.note)
}

func (t *T) Skip(n int, why string) {
	for ; n > 0; n-- {
		*t.count++
		fmt.Printf("ok %d # SKIP %s\n", *t.count, why)
	}
}

func (t *T) YAML(value interface{}) error {
	text, err := json.MarshalIndent(value, "  ", "  ")
	if err == nil {
		fmt.Printf("  ---\n  %s\n  ...\n", text)
	}
	return err
}

func (t *T) Pass(what string)                       { t.Ok(true, what) }
func (t *T) Fail(what string)                       { t.Ok(false, what) }
func (t *T) AutoPlan()                              { fmt.Printf("1..%d\n", *t.count) }
func (t *T) Diagnostic(text string)                 { fmt.Println("# " + strings.ReplaceAll(text, "\n", "\n# ")) }
func (t *T) Diagnosticf(f string, a ...interface{}) { t.Diagnostic(fmt.Sprintf(f, a...)) }
