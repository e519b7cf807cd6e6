package client

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

// schema is the part of JSON Schema that a job file needs.
type schema struct {
	Version     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Types       []string           `json:"type,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Others      json.RawMessage    `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of a job file, from which editors complete and check one.
func Schema() ([]byte, error) {
	job := schemaOf(reflect.TypeFor[jobFile]())
	job.Version, job.Title, job.Required = "http://json-schema.org/draft-07/schema#", "Rung job", []string{"stages"}
	return json.MarshalIndent(job, "", "  ")
}

func schemaOf(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[yamlfile.Command]():
		return &schema{Types: []string{"string", "array"}, Items: &schema{Types: []string{"string", "number", "boolean"}}}
	case reflect.TypeFor[resource.Millicores]():
		return &schema{Types: []string{"number", "string"}, Pattern: `^[0-9.]+ *m?$`, Minimum: new(0)}
	case reflect.TypeFor[resource.Bytes]():
		return &schema{Types: []string{"string"}, Pattern: `^[0-9.]+ *([Bb]|[KMGTPkmgtp][Ii]?[Bb]?)$`}
	case reflect.TypeFor[resource.Counts]():
		return &schema{Types: []string{"object"}, Others: json.RawMessage(`{"type": "integer", "minimum": 0}`)}
	case reflect.TypeFor[dependency]():
		return &schema{Types: []string{"integer", "string"}, Pattern: `^((success|end|failure|start|task):)?[0-9]+$`, Minimum: new(1)}
	case reflect.TypeFor[time.Duration]():
		return &schema{Types: []string{"string"}, Pattern: `^([0-9.]+ *(ms|s|m|h|d) *)+$`}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Struct:
		return schemaOfKeys(t)
	case reflect.Slice:
		list := &schema{Types: []string{"array"}, Items: schemaOf(t.Elem())}
		if t.Elem().Kind() != reflect.Struct {
			list.Types = append(list.Types, list.Items.Types...) // A single value stands for a list of one.
		}
		return list
	case reflect.Map:
		return &schema{Types: []string{"object"}, Others: json.RawMessage(`{"type": ["string", "number", "boolean"]}`)}
	case reflect.Bool:
		return &schema{Types: []string{"boolean"}}
	case reflect.String:
		return &schema{Types: []string{"string"}}
	case reflect.Int32:
		return &schema{Types: []string{"integer"}}
	default:
		return &schema{Types: []string{"integer"}, Minimum: new(0)}
	}
}

func schemaOfKeys(t reflect.Type) *schema {
	object := &schema{Types: []string{"object"}, Properties: map[string]*schema{}, Others: json.RawMessage("false")}
	if t == reflect.TypeFor[stageFile]() {
		object.AnyOf = []*schema{{Required: []string{"command"}}, {Required: []string{"image"}}}
	}
	for field := range t.Fields() {
		property := schemaOf(field.Type)
		property.Description = field.Tag.Get("doc")
		object.Properties[field.Tag.Get("yaml")] = property
	}
	return object
}
