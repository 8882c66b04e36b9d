// Package typedtext turns Go values into a bucket's text, and back. Strings and
// numbers are their plain text, a bool is 1 or 0, and anything else is JSON.
package typedtext

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
)

var errNotFinite = errors.New("not a finite number")

// Format returns a value's text.
func Format[T any](value T) (string, error) {
	v := reflect.ValueOf(&value).Elem()
	switch {
	case v.Kind() == reflect.String:
		return v.String(), nil
	case v.Kind() == reflect.Bool && v.Bool():
		return "1", nil
	case v.Kind() == reflect.Bool:
		return "0", nil
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), nil
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), nil
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return "", errNotFinite
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits()), nil
	}
	return marshal(v)
}

func marshal(v reflect.Value) (string, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v.Addr().Interface())
	return strings.TrimSuffix(text.String(), "\n"), err
}

// Parse is the inverse of Format. It also reads true and false as a bool. Text from
// a nested path has lost the quotes of a JSON string, so that a time has none.
func Parse[T any](text string, nested bool) (T, error) {
	var value T
	v := reflect.ValueOf(&value).Elem()
	err := parse(text, v)
	if err != nil && nested {
		if quoted, _ := json.Marshal(text); json.Unmarshal(quoted, &value) == nil { // a string always marshals
			return value, nil
		}
	}
	return value, err
}

// IsJSON reports whether T's text is JSON.
func IsJSON[T any]() bool { return !isPlain(reflect.TypeFor[T]().Kind()) }

// IsLeaf reports whether a value's text is null or a JSON string, and reads back the same
// from a path that has it as that. A path gives a string without its quotes.
func IsLeaf[T any](text string) bool {
	var unquoted *string
	if !IsJSON[T]() || json.Unmarshal([]byte(text), &unquoted) != nil {
		return false
	}
	if unquoted == nil {
		return true
	}
	value, parseErr := Parse[T](*unquoted, true)
	again, err := Format(value)
	return parseErr == nil && err == nil && again == text
}

func isPlain(kind reflect.Kind) bool {
	return kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Float64
}

func parse(text string, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(text == "1" || text == "true")
		if !v.Bool() && text != "0" && text != "false" {
			return errors.New("want 1, 0, true or false")
		}
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
		return errors.Unwrap(err) // without strconv's copy of the text
	case v.CanUint():
		n, err := strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(n)
		return errors.Unwrap(err)
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || strings.ContainsAny(text, "nNxX") { // NaN, Inf or hexadecimal
			return errNotFinite
		}
		v.SetFloat(n)
	case strings.TrimSpace(text) == "null" && !canBeNil(v.Kind()):
		return errors.New("it is null") // which encoding/json would pass over
	default:
		err := json.Unmarshal([]byte(text), v.Addr().Interface())
		if err != nil && json.Valid([]byte(text)) {
			v.SetZero()
			err = json.Unmarshal(withLeavesParsed(json.RawMessage(text), v.Type()), v.Addr().Interface())
		}
		return err
	}
	return nil
}

func canBeNil(kind reflect.Kind) bool {
	return kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface
}
