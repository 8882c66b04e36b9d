package databucket

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// A Key is a bucket's key with the type of its value:
//
//	const Gold databucket.Key[int64] = "gold"
//
// Strings and numbers are stored as their plain text, so that Incr, Lua and C++
// agree. A bool is 1 or 0, and also reads true and false. Anything else is JSON.
// Text that does not parse is [ErrInvalidValue], never a zero value.
type Key[T any] string

// Get is [Store.Get].
func (k Key[T]) Get(ctx context.Context, s *Store, scope Scope, opts ...ReadOption) (T, bool, error) {
	text, ok, err := s.Get(ctx, scope, string(k), opts...)
	return k.decode(scope, text, ok, err)
}

// GetTx is [Tx.Get].
func (k Key[T]) GetTx(tx *Tx, scope Scope, opts ...ReadOption) (T, bool, error) {
	text, ok, err := tx.Get(scope, string(k), opts...)
	return k.decode(scope, text, ok, err)
}

// Set is [Store.Set].
func (k Key[T]) Set(ctx context.Context, s *Store, scope Scope, value T, opts ...WriteOption) error {
	text, err := k.encode(scope, value)
	if err != nil {
		return err
	}
	return s.Set(ctx, scope, string(k), text, opts...)
}

// SetTx is [Tx.Set].
func (k Key[T]) SetTx(tx *Tx, scope Scope, value T, opts ...WriteOption) error {
	text, err := k.encode(scope, value)
	if err != nil {
		return err
	}
	return tx.Set(scope, string(k), text, opts...)
}

func (k Key[T]) encode(scope Scope, value T) (string, error) {
	text, err := formatValue(reflect.ValueOf(&value).Elem())
	if err != nil {
		return "", keyError("set", scope, string(k), fmt.Errorf("%w: %w", ErrInvalidValue, err))
	}
	return text, nil
}

func (k Key[T]) decode(scope Scope, text string, ok bool, err error) (T, bool, error) {
	var zero T
	if !ok {
		return zero, false, err
	}
	var value T
	if err := parseValue(text, reflect.ValueOf(&value).Elem()); err != nil {
		return zero, false, keyError("get", scope, string(k), fmt.Errorf("%w: %s is no %s: %w", ErrInvalidValue, quote(text), reflect.TypeFor[T](), err))
	}
	return value, true, nil
}

var errNotFinite = errors.New("not a finite number")

func formatValue(v reflect.Value) (string, error) {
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
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v.Addr().Interface())
	return strings.TrimSuffix(text.String(), "\n"), err
}

func parseValue(text string, v reflect.Value) error {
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
		return json.Unmarshal([]byte(text), v.Addr().Interface())
	}
	return nil
}

func canBeNil(kind reflect.Kind) bool {
	return kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface
}
