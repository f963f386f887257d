// The part of MQL5 that the EA may use, declared as in https://www.mql5.com/en/docs. The lint allows no other name.
// Names that end in an underscore are the shim's own. No library header is included, so no library is in reach.
#pragma once

struct Place_ { void *at; };
inline void *operator new(unsigned long, Place_ place) { return place.at; }

namespace mql {

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
enum datetime : long {};
enum color : int { clrDodgerBlue = 0xFF901E };

[[noreturn]] void stop_(const char *why);
void *allocate_(ulong bytes);  // filled with rubbish, as MQL5 initialises nothing
void release_(void *memory);

// Immutable UTF-16. One that was never assigned is NULL, which differs from "".
struct string {
    const char16_t *text_ = nullptr;
    int length_ = 0;
    int *owners_ = nullptr;
    string() {}
    string(const string &other);
    ~string();
    void operator=(const string &other);
    void operator+=(const string &other);
};
string operator""_s(const char16_t *text, ulong length);
string operator+(const string &left, const string &right);
bool operator==(const string &left, const string &right);

// A dynamic array. MQL5 cannot assign one, and stops at a bad index.
template <class T> struct Array_ {
    T *items_ = nullptr;
    int size_ = 0, capacity_ = 0;
    Array_() {}
    Array_(const Array_ &) = delete;
    void operator=(const Array_ &) = delete;
    ~Array_() {
        for (int i = 0; i < size_; i++) items_[i].~T();
        release_(items_);
    }
    T &operator[](int i) { return items_[checked_(i)]; }
    const T &operator[](int i) const { return items_[checked_(i)]; }
    int checked_(int i) const {
        if (i < 0 || i >= size_) stop_("array out of range");
        return i;
    }
};

// Array functions. The items move at every growth beyond the reserve, so that a stale reference shows.
template <class T> int ArraySize(const Array_<T> &array) { return array.size_; }
template <class T> int ArrayResize(Array_<T> &array, int size, int reserve = 0) {
    if (size < 0) stop_("negative array size");
    for (int i = size; i < array.size_; i++) array.items_[i].~T();
    if (size > array.capacity_) {
        T *items = (T *)allocate_(sizeof(T) * (ulong)(array.capacity_ = size + reserve));
        if (array.size_) __builtin_memcpy((void *)items, (void *)array.items_, sizeof(T) * (ulong)array.size_);
        release_(array.items_);
        array.items_ = items;
    }
    if (!__is_trivial(T))
        for (int i = array.size_; i < size; i++) new (Place_{array.items_ + i}) T;
    return array.size_ = size;
}
template <class T> void ZeroMemory(T &value) { value = T(); }

// Constants
const int WHOLE_ARRAY = -1, INVALID_HANDLE = -1;
const uint CP_UTF8 = 65001;
const int FILE_READ = 1, FILE_WRITE = 2, FILE_BIN = 4, FILE_SHARE_READ = 128, FILE_SHARE_WRITE = 256;
const int FILE_REWRITE = 512, FILE_COMMON = 4096;
const int SYMBOL_FILLING_FOK = 1, SYMBOL_FILLING_IOC = 2;
enum ENUM_INIT_RETCODE { INIT_SUCCEEDED = 0, INIT_FAILED = 1, INIT_PARAMETERS_INCORRECT = 32767 };
enum ENUM_TIMEFRAMES { PERIOD_CURRENT = 0, PERIOD_M15 = 15, PERIOD_H1 = 16385, PERIOD_MN1 = 49153 };
enum ENUM_MQL_INFO_INTEGER { MQL_TESTER, MQL_TRADE_ALLOWED };
enum ENUM_ACCOUNT_TRADE_MODE { ACCOUNT_TRADE_MODE_REAL = 2 };
enum ENUM_ACCOUNT_MARGIN_MODE { ACCOUNT_MARGIN_MODE_RETAIL_HEDGING = 2 };
enum ENUM_SYMBOL_TRADE_EXECUTION { SYMBOL_TRADE_EXECUTION_REQUEST, SYMBOL_TRADE_EXECUTION_INSTANT };
enum ENUM_POSITION_TYPE { POSITION_TYPE_BUY };
enum ENUM_DEAL_TYPE { DEAL_TYPE_BUY, DEAL_TYPE_SELL, DEAL_TYPE_BALANCE, DEAL_TYPE_CREDIT, DEAL_TYPE_BONUS = 6 };
enum ENUM_DEAL_ENTRY { DEAL_ENTRY_IN = 0, DEAL_ENTRY_INOUT = 2 };
enum ENUM_DEAL_REASON {
    DEAL_REASON_EXPERT = 3, DEAL_REASON_ROLLOVER = 7, DEAL_REASON_VMARGIN, DEAL_REASON_SPLIT,
    DEAL_REASON_CORPORATE_ACTION
};
enum ENUM_TRADE_REQUEST_ACTIONS { TRADE_ACTION_DEAL = 1, TRADE_ACTION_SLTP = 6 };
enum ENUM_ORDER_TYPE { ORDER_TYPE_BUY, ORDER_TYPE_SELL };
enum ENUM_ORDER_TYPE_FILLING { ORDER_FILLING_FOK, ORDER_FILLING_IOC, ORDER_FILLING_RETURN };
enum ENUM_OBJECT { OBJ_TREND = 2 };
enum ENUM_LINE_STYLE { STYLE_SOLID = 0, STYLE_DOT = 2 };
enum ENUM_OBJECT_PROPERTY_INTEGER {
    OBJPROP_COLOR, OBJPROP_STYLE, OBJPROP_WIDTH, OBJPROP_RAY_RIGHT, OBJPROP_SELECTABLE
};
#include "properties.hpp"

// Structures, with those of their fields that the EA may use
struct MqlTick { datetime time; double bid, ask; };
struct MqlTradeRequest {
    ENUM_TRADE_REQUEST_ACTIONS action;
    ulong magic;
    string symbol;
    double volume, price, sl, tp;
    ulong deviation;
    ENUM_ORDER_TYPE type;
    ENUM_ORDER_TYPE_FILLING type_filling;
    string comment;
    ulong position;
};
struct MqlTradeResult { uint retcode; ulong deal, order; double volume, price; string comment; };

// Math, conversion and string functions
double MathAbs(double value);
double MathMax(double first, double second);
double MathMin(double first, double second);
double MathCeil(double value);
double MathFloor(double value);
bool MathIsValidNumber(double value);
double NormalizeDouble(double value, int digits);
string IntegerToString(long number);
string DoubleToString(double value, int digits = 8);
string CharToString(uchar code);
string EnumToString(ENUM_TIMEFRAMES value);
long StringToInteger(string value);
double StringToDouble(string value);
int StringToCharArray(string text, Array_<uchar> &array, int start, int count, uint codepage);
string CharArrayToString(const Array_<uchar> &array, int start, int count, uint codepage);
int StringLen(string text);
int StringFind(string text, string match, int start = 0);
string StringSubstr(string text, int start, int length = -1);
ushort StringGetCharacter(string text, int position);

// Common functions, checkup, and date and time
void show_(const char *where, const string &text);
inline string text_(const string &value) { return value; }
inline string text_(double value) { return DoubleToString(value); }
template <class... T> void Print(const T &...values) { show_("print", (u""_s + ... + text_(values))); }
template <class... T> void Alert(const T &...values) { show_("alert", (u""_s + ... + text_(values))); }
template <class... T> void Comment(const T &...values) { show_("comment", (u""_s + ... + text_(values))); }
extern string _Symbol;
ENUM_TIMEFRAMES Period();
bool IsStopped();
ulong GetTickCount64();
datetime TimeCurrent();
datetime TimeGMT();
bool EventSetTimer(int seconds);
bool EventSetMillisecondTimer(int milliseconds);
void EventKillTimer();
int MQLInfoInteger(ENUM_MQL_INFO_INTEGER property);
int TerminalInfoInteger(ENUM_TERMINAL_INFO_INTEGER property);

// File functions
int FileOpen(string name, int flags);
void FileClose(int handle);
void FileFlush(int handle);
ulong FileSize(int handle);
uint FileReadArray(int handle, Array_<uchar> &array, int start, int count);
uint FileWriteArray(int handle, const Array_<uchar> &array, int start, int count);
bool FileIsExist(const string name, int common = 0);
bool FileMove(const string source, int common, const string target, int mode);
long FileFindFirst(const string filter, string &name, int common = 0);
bool FileFindNext(long handle, string &name);
void FileFindClose(long handle);

// Account information and market info
long AccountInfoInteger(ENUM_ACCOUNT_INFO_INTEGER property);
double AccountInfoDouble(ENUM_ACCOUNT_INFO_DOUBLE property);
string AccountInfoString(ENUM_ACCOUNT_INFO_STRING property);
long SymbolInfoInteger(string name, ENUM_SYMBOL_INFO_INTEGER property);
double SymbolInfoDouble(string name, ENUM_SYMBOL_INFO_DOUBLE property);
bool SymbolInfoTick(string name, MqlTick &tick);
bool SymbolSelect(string name, bool select);

// Trade functions
bool OrderSend(MqlTradeRequest &request, MqlTradeResult &result);
int PositionsTotal();
ulong PositionGetTicket(int index);
long PositionGetInteger(ENUM_POSITION_PROPERTY_INTEGER property);
double PositionGetDouble(ENUM_POSITION_PROPERTY_DOUBLE property);
string PositionGetString(ENUM_POSITION_PROPERTY_STRING property);
int OrdersTotal();
ulong OrderGetTicket(int index);
long OrderGetInteger(ENUM_ORDER_PROPERTY_INTEGER property);
string OrderGetString(ENUM_ORDER_PROPERTY_STRING property);
bool HistorySelect(datetime from, datetime to);
bool HistorySelectByPosition(ulong position);
int HistoryDealsTotal();
ulong HistoryDealGetTicket(int index);
long HistoryDealGetInteger(ulong ticket, ENUM_DEAL_PROPERTY_INTEGER property);
double HistoryDealGetDouble(ulong ticket, ENUM_DEAL_PROPERTY_DOUBLE property);
string HistoryDealGetString(ulong ticket, ENUM_DEAL_PROPERTY_STRING property);

// Chart operations and object functions
bool ObjectCreate(long chart, string name, ENUM_OBJECT type, int win, datetime t1, double p1, datetime t2, double p2);
bool ObjectSetInteger(long chart, string name, ENUM_OBJECT_PROPERTY_INTEGER property, long value);
int ObjectsDeleteAll(long chart, const string prefix);
void ChartRedraw(long chart = 0);

// What the build defines for each program. A program's globals are the members of one object.
void *create_();
void destroy_(void *program);
void set_input_(void *program, const string &name, const string &value);
int handle_(void *program, int event, int reason);

}  // namespace mql
